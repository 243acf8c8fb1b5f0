"""Telling people: reports, webhooks and bundles."""
