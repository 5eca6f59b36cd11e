"""Changes to a file that know its structure, so that most inputs get past the parser and into the reader."""

import contextlib
import copy
import io
import json
import re
import tarfile
import zipfile
from xml.etree import ElementTree

import yaml

WORDS = [
    *("", " ", "-1", "0", "1", "0.5", "1e308", "-1e308", "1e-320", "nan", "inf", "4294967296", "9" * 30, "9" * 5000),
    *(
        "²",
        "٣",
        "1_0",
        "1,5",
        "0x1",
        "null",
        "true",
        "~",
        "~nobody/x",
        "\0",
        "\ud800",
        "\u200b",
        "\x85",
        "é",
        "a" * 300,
    ),
    *("..", "../x.jpg", "/", "\\", ".", "a.jpg", "images/train", "fold1", "val", "test", "http://[", "'", '"', "=1+1"),
    *("[", "(", "{", "*", "<<", "%s", "{0}", "a\nb", "con", "gun"),
]
VALUES = [
    *(None, True, False, 0, -1, 1, 0.5, 2**31, 2**64, 10**400, 1e308, -1e308, float("nan"), float("inf")),
    *([], {}, [[]], [None], [0] * 4, [1e308] * 4, {"a": {}}, [{}], [2**20, 2**20], [2**31] * 2),
]
_SUFFIXES = (".txt", ".json", ".xml", ".csv", ".yaml", ".jpg", ".png", ".names", ".data")


def mutate_files(files, rng):
    """Return the files, by name, with one to three changes."""
    files = dict(files)
    for _ in range(rng.choice([1, 1, 2, 3])):
        name = rng.choice([name for name in files if not name.endswith((".jpg", ".png"))] * 6 + list(files))
        if rng.random() < 0.9:
            files[name] = mutate(name, files[name], rng)
        elif rng.random() < 0.3 and len(files) > 1:
            del files[name]
        else:
            files[_rename(name, rng)] = files.pop(name) if rng.random() < 0.5 else files[name]
    return files


def mutate(name, content, rng):
    change = {"json": _json, "xml": _xml, "yaml": _yaml}.get(name.rpartition(".")[2], _lines)
    if not name.endswith((".jpg", ".png", ".zip")) and rng.random() < 0.9:
        # An earlier change may have left nothing that parses.
        with contextlib.suppress(ValueError, IndexError, TypeError, SyntaxError, RecursionError, yaml.YAMLError):
            text = (change if rng.random() < 0.8 else _lines)(content.decode(), rng)
            return text.encode(rng.choice(["utf-8"] * 12 + ["utf-8-sig", "utf-16"]), "surrogatepass")
    return _bytes(content, rng)


def as_zip(files, rng):
    packed = io.BytesIO()
    methods = [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            odd = rng.choice(WORDS).encode(errors="replace").decode() + rng.choice(["", "/"]) + name
            archive.writestr(zipfile.ZipInfo(odd if rng.random() < 0.05 else name), content, rng.choice(methods))
    content = packed.getvalue()
    at = rng.choice([header.start() for header in re.finditer(rb"PK[\1\3\5]", content)]) + rng.randrange(4, 60)
    in_header = content[:at] + rng.choice([b"\0", b"\xff", b"\x01", b"\x63"]) + content[at + 1 :]
    return rng.choice([content, in_header, in_header, _bytes(content, rng)])


def as_tar(files, rng):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=rng.choice(["w", "w", "w:gz", "w:bz2", "w:xz"])) as archive:
        for name, content in files.items():
            odd = rng.choice([*WORDS, *files]).encode(errors="replace").decode()
            member = tarfile.TarInfo(f"{odd}/{name}" if rng.random() < 0.05 else name)
            if rng.random() < 0.1:
                member.type, member.linkname = rng.choice([tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE]), odd
            else:
                member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return rng.choice([packed.getvalue(), _bytes(packed.getvalue(), rng)])


def _rename(name, rng):
    folder, _, own = name.rpartition("/")
    word = rng.choice(
        [" ", "\u200b", "é", "²", "fold1", "val", "labels", "images", "a\nb", "a\\b", "\udcff", "classes"]
    )
    stem, dot, suffix = own.rpartition(".")
    names = [f"{word}/{name}", f"{folder}/{word}/{own}", f"{folder}/{word}{dot}{suffix}", own, name.upper()]
    return rng.choice([*names, f"{folder}/{stem}{rng.choice(_SUFFIXES)}"]).lstrip("/")


def _json(text, rng):
    return json.dumps(_tree(json.loads(text), rng))


def _yaml(text, rng):
    if rng.random() < 0.03:  # A few lines that stand for a billion values.
        key = rng.choice(["<<", "x"])
        levels = (f"l{n}: &l{n} {{{key}: [{', '.join([f'*l{n - 1}'] * 10)}]}}\n" for n in range(1, 10))
        return rng.choice(["", "<<:\n"]) + "".join(["l0: &l0 {a: b}\n", *levels]) + text + rng.choice(["", "<<: *l9"])
    return yaml.safe_dump(_tree(yaml.load(text, yaml.BaseLoader) if "&l" not in text else {}, rng), sort_keys=False)


def _tree(document, rng):
    holder, places = [document], []

    def visit(node):
        for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
            places.append((node, key))
            visit(node[key])

    visit(holder)
    (parent, key), (other, other_key) = rng.choice(places), rng.choice(places)
    old, choice = parent[key], rng.random()
    if choice < 0.6:
        parent[key] = copy.deepcopy(rng.choice(rng.choice([WORDS, VALUES])))
    elif choice < 0.8:
        parent[key] = copy.deepcopy(rng.choice([other[other_key], [old], {"a": old}]))
    elif choice < 0.9 and parent is not holder:
        del parent[key]
    elif isinstance(parent, dict):
        parent[rng.choice(WORDS)] = parent.pop(key)
    else:
        parent.append(copy.deepcopy(old))
    return holder[0]


def _xml(text, rng):
    root = ElementTree.fromstring(text)
    node, other = rng.choice(nodes := list(root.iter())), rng.choice(nodes)
    choice = rng.random()
    if node.attrib and choice < 0.7:
        key = rng.choice(list(node.attrib))
        node.set(key, rng.choice(WORDS)) if choice < 0.55 else node.attrib.pop(key)
    elif choice < 0.7:
        node.text = rng.choice(WORDS)
    elif choice < 0.8 and len(node):
        node.remove(rng.choice(list(node)))
    elif choice < 0.9:
        node.append(copy.deepcopy(other))
    else:
        node.tag = other.tag
    return ElementTree.tostring(root, encoding="unicode")


def _lines(text, rng):
    lines = text.splitlines(keepends=True) or [""]
    at, choice = rng.randrange(len(lines)), rng.random()
    cells = re.split(r"([\s,;:=]+)", lines[at])
    cell = rng.randrange(0, len(cells), 2)
    if choice < 0.8:
        cells[cell] = rng.choice(WORDS) + cells[cell] * (choice < 0.15)
    elif choice < 0.84:  # Long runs find patterns and loops that are slower than linear.
        cells[cell] += rng.choice([" ", "\n", "1", "a", ",", "/", "a/", "[", "'", '"', "-", "1 ", "0."]) * 60_000
    else:
        cells = rng.choice([[], cells * 2, cells[:cell], [*cells, rng.choice(lines)]])
    return "".join([*lines[:at], *cells, *lines[at + 1 :]])


def _bytes(content, rng):
    at = rng.randint(0, rng.choice([len(content), min(len(content), 200)]))
    odd = rng.choice([b"\0", b"\xff" * 4, b"\xff\xfe", b"\x81", rng.randbytes(rng.randint(1, 8))])
    return rng.choice([content[:at], content[:at] + odd + content[at:], content[:at] + odd + content[at + len(odd) :]])
