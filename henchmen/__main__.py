from henchmen.cli.main import main

raise SystemExit(main())
