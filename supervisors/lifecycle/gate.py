"""The quiet gate: whether a model may be loaded now. Each refusal maps a rule's name to its reason."""

from collections.abc import Sequence

from henchmen.config.settings import Machine
from henchmen.supervisors.lifecycle.probes import Probes

MIN_LEFT_PCT = 25


def full_gate(
    machine: Machine, probes: Probes, *, need_gb: float = 0, freed_gb: float = 0, in_the_way: Sequence[str] = ()
) -> dict[str, str]:
    """For a managed model. `freed_gb` is what would be unloaded first, and `in_the_way` what may not be."""
    refusals = _hold(probes)
    if probes.free_pct is not None and probes.total_gb:
        free = min(probes.free_pct + 100 * freed_gb / probes.total_gb, 100)
        left = free - 100 * need_gb / probes.total_gb
        if free < machine.min_free_pct:
            refusals["memory"] = f"{free:.0f}% of memory is free, and min_free_pct is {machine.min_free_pct:g}"
        elif need_gb and left < MIN_LEFT_PCT:
            refusals["memory"] = f"loading {need_gb:g} GB would leave less than {MIN_LEFT_PCT}% of memory free"
    if probes.pressure not in (None, "normal"):
        refusals["pressure"] = f"memory pressure is at {probes.pressure}"
    if probes.on_ac is False and not machine.allow_battery:
        refusals["battery"] = "the machine is on battery, and allow_battery is off"
    readings = {"free memory": probes.free_pct, "memory pressure": probes.pressure}
    readings |= {} if machine.allow_battery else {"the power source": probes.on_ac}
    if unread := [name for name, reading in readings.items() if reading is None]:
        refusals["unreadable"] = f"{' and '.join(unread)} cannot be read"
    if probes.window:
        refusals["window"] = f"it is the quiet window {probes.window}"
    if in_the_way:
        refusals["large_model"] = "; ".join(in_the_way)
    return refusals


def light_gate(probes: Probes, need_gb: float) -> dict[str, str]:
    """For a built-in model that nobody asked to have managed: a first run must work on a laptop's battery."""
    refusals = _hold(probes)
    if probes.free_pct is not None and probes.total_gb and (free := probes.free_pct * probes.total_gb / 100) < need_gb:
        refusals["memory"] = f"it needs about {need_gb:.1f} GB of memory, and {free:.1f} GB is free"
    return refusals


def _hold(probes: Probes) -> dict[str, str]:
    return {"hold": f"loads are on hold ({probes.hold})"} if probes.hold else {}
