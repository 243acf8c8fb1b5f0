"""Verdicts as JUnit XML: a regression is a failure, and what could not be judged is skipped."""

import re
from collections import Counter
from collections.abc import Sequence
from xml.etree import ElementTree as ET

from stepwatch.model.headlines import what_happened
from stepwatch.model.incident import Incident
from stepwatch.model.verdict import Verdict
from stepwatch.reports.terminal.verdicts import telling_reasons, verdicts_table
from stepwatch.text import printable

_NOT_XML = re.compile("[\ufffe\uffff]")
"""What XML forbids beyond the control characters, which are spelled out."""


def junit(verdicts: Sequence[Verdict], incidents: Sequence[Incident]) -> str:
    """A test case a verdict. One whose run went wrong without that being a regression is an error."""
    suite = ET.Element("testsuite", name="stepwatch")
    for verdict in verdicts:
        case = ET.SubElement(suite, "testcase", classname="stepwatch", name=printable(verdict.name), time="0")
        own = [incident for incident in incidents if incident.id in verdict.incidents]
        tag, details = _tag(verdict), verdicts_table([verdict], incidents=own)
        message = "; ".join(telling_reasons(verdict))
        if tag == "failure" and not verdict.went_wrong:
            message = what_happened(verdict.findings[0])
        attributes = {} if tag == "system-out" else {"message": printable(message)}
        ET.SubElement(case, tag, attributes).text = details
    tags = Counter(case[0].tag for case in suite)
    totals = {"tests": len(suite), "failures": tags["failure"], "errors": tags["error"]}
    root = ET.Element("testsuites", {key: str(n) for key, n in totals.items()})
    suite.attrib |= root.attrib | {"skipped": str(tags["skipped"]), "time": "0"}
    root.append(suite)
    ET.indent(root)
    text = _NOT_XML.sub("\ufffd", ET.tostring(root, "unicode"))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{text}\n'


def _tag(verdict: Verdict) -> str:
    if verdict.verdict == "regressed":
        return "failure"
    if verdict.went_wrong:
        return "error"
    return "skipped" if verdict.verdict in ("inconclusive", "incomparable") else "system-out"
