import pytest

from gunset.crawlers.provenance import licence_name
from gunset.release.licences import allows_sharing

SPDX = [
    "CC0-1.0",
    "CC-BY-4.0",
    "CC-BY-SA-3.0",
    "CC-BY-NC-ND-4.0",
    "CC-BY-3.0-IGO",
    "CC-BY-SA-2.1-JP",
    "CC-PDDC",
    "MIT",
    "MIT-0",
    "BSD-3-Clause",
    "Apache-2.0",
    "GPL-3.0-or-later",
    "AGPL-3.0-only",
    "GFDL-1.3-only",
    "ODbL-1.0",
    "ODC-By-1.0",
    "PDDL-1.0",
    "CDLA-Permissive-2.0",
    "OGL-UK-3.0",
    "LAL-1.3",
    "Unlicense",
]
OPEN = [
    *SPDX,
    *("CC BY-SA 4.0", "CC BY-SA 3.0 de", "CC BY", "CC0", " cc by 4.0. ", "GPLv3", "GFDL 1.2", "FAL", "OGL 3"),
    *("Public domain", "PD", "PD-USGov-Military-Army", "PD-old-70", "No restrictions", "Attribution"),
    *("MIT License", "Apache License, Version 2.0", "The Unlicense", "Open Government Licence v3.0"),
    "Creative Commons Attribution-ShareAlike 4.0 International Public License",
    "Creative Commons Attribution 4.0 International (CC BY 4.0)",
    "Creative Commons Zero v1.0 Universal",
    "CC0: Public Domain",
    "https://creativecommons.org/licenses/by-sa/4.0/deed.en",
    "http://creativecommons.org/publicdomain/zero/1.0/",
    "https://spdx.org/licenses/CC-BY-4.0.html",
]
CLOSED = [
    *(None, "", "unknown", "All rights reserved", "Standard YouTube License", "fair use", "not CC BY", "Mitchell"),
    *("CC BY?", "CC BY 4.0 no", "PD-bodycam", "Creative Commons", "zero", "Licence", "Unlicensed", "MIT Press"),
    "PD bodycam footage, internal use only",
    "MIT Press, used with permission",
    "Attribution required; no redistribution",
    "No Creative Commons licence",
    "CC BY 4.0 (labels only); images copyright their owners",
    "CC BY 4.0 (labels only)",
    "Text only: https://creativecommons.org/licenses/by/4.0/",
    "https://creativecommons.org/licenses/by/4.0/ for the labels",
    "https://example.org/creativecommons.org/licenses/by/4.0/",
]


@pytest.mark.parametrize("licence", OPEN + CLOSED)
def test_a_licence_is_open_only_if_its_whole_text_is_a_known_one(licence):
    assert allows_sharing(licence) == (licence in OPEN)
    assert allows_sharing(licence_name(licence)) == (licence in OPEN)  # As a crawl records it.
