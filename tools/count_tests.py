"""Usage: count_tests.py JUNIT_FILE

Sums up a CTest run. CTest's own total counts a skipped test among the passes.
"""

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


if __name__ == "__main__":
    counts = Counter(outcome(case) for case in ElementTree.parse(sys.argv[1]).iter("testcase"))
    print(f"\n{counts['passed']} passed, {counts['failed']} failed, {counts['skipped']} skipped")
