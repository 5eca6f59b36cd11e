"""Which licences let a picture be shared."""

import re

_OPEN = re.compile(
    r"cc[ -]?(0|zero|by|pddc|pdm)|creative ?commons|public[ -]domain|no (known )?(copyright )?restrictions"
    r"|^(pd|mit|bsd|apache|[al]?gpl|gfdl|odc|odbl|pddl|cdla|unlicense|fal|free art|ogl|attribution)(\b|v?\d)",
    re.IGNORECASE,
)
_DOUBTFUL = re.compile(r"\b(not|unknown|unclear|rights reserved|maybe)\b|\?", re.IGNORECASE)


def allows_sharing(licence: str | None) -> bool:
    return bool(licence and _OPEN.search(licence.strip()) and not _DOUBTFUL.search(licence))
