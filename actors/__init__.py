"""Mailboxes, and the actors that stand between a tool and a model."""
