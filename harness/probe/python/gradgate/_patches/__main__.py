"""`python -m gradgate._patches` tells `gradgate doctor` what fits this Python's libraries, as one JSON object."""

import json
from importlib import import_module, metadata, util

from gradgate import _patches
from gradgate._patches.table import TABLE, TESTED
from gradgate._trace import trace

_patches.install("cpu")
_patches.install(None)
for feature in TABLE:
    if util.find_spec(feature.after.partition(".")[0]) and (feature.after == "torch" or _patches.patches_of(feature)):
        try:
            import_module(feature.after)
        except Exception as error:
            _patches.lose(feature, feature.after, f"it cannot be imported: {error}")

# The first on the path is the one that is imported.
versions = {name: found.version for name in TESTED for found in list(metadata.distributions(name=name))[:1]}
newer = [name for name in versions if _patches.release(versions[name]) > _patches.release(TESTED[name])]
untested = [{"library": name, "version": versions[name], "tested": TESTED[name]} for name in newer]
fitting = sorted(filter(_patches.is_on, _patches.installed))
print(json.dumps({"fitting": fitting, "unfit": _patches.unfit, "untested": untested, "failure": trace.failure}))
