"""Usage: count_tests.py JUNIT_FILE

Sums up a CTest run. CTest's own total counts a skipped test among the passes.
"""

import re
import sys
from collections import Counter
from xml.etree import ElementTree


def outcome(case: ElementTree.Element) -> str:
    if case.get("status") == "run":
        return "passed"
    # A test whose program is missing is written as skipped too.
    skip = case.find("skipped")
    on_purpose = skip is not None and skip.get("message", "").startswith("SKIP_")
    return "skipped" if on_purpose or case.get("status") == "disabled" else "failed"


def outcomes(case: ElementTree.Element) -> Counter[str]:
    """To CTest a whole pytest run is one test, which passes however much of it was skipped."""
    counts: Counter[str] = Counter()
    summary = re.search(r"^(\d+ \w+, )*\d+ \w+ in [\d.]+s", case.findtext("system-out", ""), re.MULTILINE)
    for number, word in re.findall(r"(\d+) (passed|failed|skipped)", summary[0] if summary else ""):
        counts[word] += int(number)
    if not counts or (outcome(case) == "failed" and not counts["failed"]):
        counts[outcome(case)] += 1
    return counts


if __name__ == "__main__":
    total = sum(map(outcomes, ElementTree.parse(sys.argv[1]).iter("testcase")), Counter[str]())
    print(f"\n{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped")
