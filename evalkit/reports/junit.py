"""JUnit XML, which CI services show as test results."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from evalkit.reports.blocks import printable
from evalkit.reports.gate import Check

ELEMENTS = {"fail": "failure", "error": "error", "skip": "skipped"}
TOTALS = {"fail": "failures", "error": "errors", "skip": "skipped"}


def junit_xml(suites: Mapping[str, list[Check]]) -> bytes:
    root = Element("testsuites", _totals([check for checks in suites.values() for check in checks]))
    for name, checks in suites.items():
        suite = SubElement(root, "testsuite", _totals(checks), name=printable(name))
        for check in checks:
            names = {"classname": printable(name), "name": printable(check.name)}
            case = SubElement(suite, "testcase", names, time=f"{check.seconds:.3f}")
            if tag := ELEMENTS.get(check.outcome):
                details = [printable(line) for line in check.details] or ["no stage had anything to judge"]
                SubElement(case, tag, message=details[0]).text = "\n".join(details)
    indent(root)
    return bytes(tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def _totals(checks: list[Check]) -> dict[str, str]:
    outcomes = [check.outcome for check in checks]
    counts = {key: str(sum(seen == outcome for seen in outcomes)) for outcome, key in TOTALS.items()}
    return {"tests": str(len(checks)), **counts, "time": f"{sum(check.seconds for check in checks):.3f}"}
