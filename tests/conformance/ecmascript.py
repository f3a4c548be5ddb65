"""Compares seeded random expressions of SCXML with Node.js: python tests/conformance/ecmascript.py [COUNT [SEED]]

The expressions stay clear of the differences that docs/scxml.md lists: they have no null and no -0, and never ask
whether two arrays are one.
"""

import json
import math
import random
import subprocess
import sys
from xml.sax.saxutils import quoteattr

from fsm_actors import Machine
from fsm_actors.api.loading import load_sources

# A capital stands for an expression of that kind: Number, Text, List or Value. `I` is a small position.
ATOMS = {
    "I": ["0", "1", "2", "3", "5", "(-1)", "(-2)", "(-9)", "1.5", "'1'", "NaN"],
    "N": ["0", "1", "7", "(-3)", "0.1", "2.5", "(-2.5)", "255", "1e21", "1e-7", "4294967297", "NaN", "Infinity"],
    "T": [
        "''",
        "'a'",
        "'a_b.a'",
        "' Ab '",
        "'12'",
        "'0x1f'",
        "'1e3px'",
        "'é😀ß'",
        "'😀'",
        "'\\uff5e'",
        "'$&$$'",
        "'\\x1c1'",
    ],
    "L": ["[]", "[1, 2, 10]", "['b', 'a', '😀', '\\uff5e']", "[1, [2, [3]], 'a']", "[NaN, 0, '1', true]"],
    "V": ["true", "false"],
}
FORMS = {
    "N": """(N+N) (N-V) (V*N) (N/7) (N%N) (V&N) (V|N) (N^N) (N<<I) (N>>I) (~V) (+V) T.length L.length T.indexOf(T)
        T.indexOf(T,I) T.lastIndexOf(T) T.lastIndexOf(T,I) L.indexOf(N,I) L.lastIndexOf(N) L.lastIndexOf(T,I)
        T.charCodeAt(I) Number(V) parseInt(V) parseInt(T,16) parseFloat(V) Math.round(N) Math.floor(N) Math.ceil(N)
        Math.trunc(N) Math.abs(V) Math.sign(N) Math.max(N,V) Math.min(N,N) Math.sqrt(N) L.slice().push(V)
        L.slice().unshift(V,V)""",
    "T": """(T+V) (V+T) String(V) T.slice(I) T.slice(I,I) T.substr(I) T.substr(I,I) T.substring(I,I) T.charAt(I)
        T.replace(T,T) T.replaceAll(T,T) T.trim() T.trimStart() T.trimEnd() T.toUpperCase() T.toLowerCase()
        T.padStart(I) T.padEnd(9,T) T.repeat(2) T.concat(V,V) L.join() L.join(T) (N).toFixed(2) (N).toString()
        (N|0).toString(16) JSON.stringify(V) JSON.stringify({b:V,10:V,2:V}) typeof(V) String.fromCharCode(N,N)""",
    "L": """T.split(T) T.split(T,I) L.slice(I,I) L.concat(V,L) L.flat() L.flat(I) [V,V] L.slice().reverse()
        L.slice().sort() L.slice().splice(I) L.slice().splice(I,I,V) Object.keys({b:1,10:V,2:V,a:1}) Object.values(L)
        Object.entries({x:V,1:V}) Object.keys(T)""",
    "V": """N T L (V<V) (T<T) (V>=V) (V==N) (V==T) (V===T) (V!==N) (!V) (V&&V) (V||V) (V?V:V) T.includes(T,I)
        L.includes(N) T.startsWith(T,I) T.endsWith(T) T.endsWith(T,I) isNaN(V) isFinite(V) Number.isInteger(V)
        (T.at(I)||0) (L.at(I)||0) (T[I]||0) (T.codePointAt(I)||0) (L.slice().pop()||0) (L.slice().shift()||0)
        JSON.parse(JSON.stringify(T))""",
}
NODE = """const texts = JSON.parse(require('fs').readFileSync(0, 'utf8'));
const spell = (_, v) => typeof v == 'number' && !isFinite(v) ? {number: String(v)} : v;
console.log(JSON.stringify(texts.map(text => eval(text)), spell));"""


def expression(rng, kind, depth):
    if kind == "V" and depth <= 0:
        kind = rng.choice("NTLV")
    if kind == "I" or depth <= 0:
        return rng.choice(ATOMS[kind])
    form = rng.choice(FORMS[kind].split())
    padded = f" {form} "
    spelt = "".join(
        expression(rng, sign, depth - rng.randint(1, 2))
        if sign in ATOMS and not before.isalpha() and not after.isalpha()
        else sign
        for before, sign, after in zip(padded, form, padded[2:], strict=False)
    )
    return f"({spelt})"


def plain(value):
    if isinstance(value, list):
        return list(map(plain, value))
    if isinstance(value, bool | str | dict | None):
        return repr(value)
    if math.isfinite(value):
        return float(value)
    return repr({"number": "NaN" if value != value else "Infinity" if value > 0 else "-Infinity"})


def ours(texts):
    fields = "".join(f'<data id="v{at}" expr={quoteattr(text)}/>' for at, text in enumerate(texts))
    data = Machine(load_sources({"c.scxml": f"<scxml><datamodel>{fields}</datamodel><state/></scxml>".encode()})).data
    return [getattr(data, f"v{at}") for at in range(len(texts))]


def main(count=2000, seed=1):
    rng = random.Random(seed)
    texts = [expression(rng, rng.choice("NTLV"), 3) for _ in range(count)]
    node = subprocess.run(["node", "-e", NODE], input=json.dumps(texts).encode(), capture_output=True, check=True)
    results = [value for at in range(0, count, 100) for value in ours(texts[at : at + 100])]
    trials = zip(texts, results, json.loads(node.stdout), strict=True)
    misses = [(text, got, wanted) for text, got, wanted in trials if plain(got) != plain(wanted)]
    for text, got, wanted in sorted(misses, key=lambda miss: len(miss[0])):
        print(f"MISS {text} gives {got!r}, not {wanted!r}")
    print(f"{count - len(misses)} of {count} expressions agree")
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
