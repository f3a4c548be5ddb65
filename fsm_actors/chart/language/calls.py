"""Translates the calls in an expression. The callee is known at load: a binding, a built-in, or a listed method."""

from __future__ import annotations

import ast
from typing import Any, Final

from fsm_actors.chart.data import Field
from fsm_actors.chart.hints import signature_of
from fsm_actors.chart.language import access, functions, names, neighbours, owners
from fsm_actors.chart.language.functions import Builtin
from fsm_actors.chart.language.source import Source, Writer, literal_texts
from fsm_actors.chart.language.syntax import Refused
from fsm_actors.errors import suggest

_FEW_FIELDS: Final = 16


def call(writer: Writer, node: ast.Call) -> Source:
    if loop := neighbours.loop_in(node):
        return neighbours.loop(writer, loop)
    callee = node.func
    words = [word.arg for word in node.keywords]
    if None in words or any(isinstance(argument, ast.Starred) for argument in node.args):
        raise Refused("`*` and `**` do not unpack arguments in an expression; write each one out")
    if len(set(words)) < len(words):
        raise Refused("a keyword is given twice; remove one")
    for word in words:
        names.check_attribute(str(word))
    if isinstance(callee, ast.Name):
        return _named(writer, node, callee)
    if not isinstance(callee, ast.Attribute):
        raise Refused("an expression calls only built-ins, bindings and methods of plain containers, by name")
    word = names.check_attribute(callee.attr)
    if names.is_name(callee.value, "me"):
        if word not in functions.ACTIONS:
            raise Refused(f"an expression cannot call `me.{word}`{suggest(word, functions.ACTIONS)}")
        return _action(writer, node, word)
    if names.is_builtin(writer, callee.value, "random"):
        return _random(writer, node, word)
    if names.is_builtin(writer, callee.value, "log"):
        if word not in functions.LOG_LEVELS:
            raise Refused(f"the log has no level {word!r}{suggest(word, functions.LOG_LEVELS)}")
        return _log(writer, node, word)
    return _method(writer, node, callee)


def _named(writer: Writer, node: ast.Call, callee: ast.Name) -> Source:
    word = callee.id
    if names.stored(writer, callee):
        advice = f"the built-in is still there as me.{word}(...)" if word in functions.ACTIONS else "rename the field"
        raise Refused(f"{word!r} is a field, which cannot be called; {advice}")
    if names.is_bound(writer, word):
        return _binding(writer, node, word, writer.part.spec.bindings[word])
    if word == "random":
        return _random(writer, node, word)
    if word == "set" and not node.keywords:
        return _function(writer, node, word, Builtin(0, 1, "any", functions.set_of))
    if word in functions.ACTIONS:
        return _action(writer, node, word)
    if word in ("min", "max") and len(node.args) > 1:
        return _function(writer, node, word, Builtin(2, functions.MANY, "any", min if word == "min" else max))
    if word in functions.FUNCTIONS:
        return _function(writer, node, word, functions.FUNCTIONS[word])
    if word == "cell":
        advice = "write cell.grass, or read other cells in Python, as me.world.space.layers['grass'][x, y]"
        raise Refused(f"`cell` is no function, and an expression sees only its own cell; {advice}")
    if word in (*functions.NAMES, "me", "event", "dt"):
        raise Refused(f"{word!r} is a value; use it without brackets")
    if word in neighbours.REDUCERS:
        advice = f"write {word}(o.hp for o in nearby(5)), or pass a function of that name in `bindings`"
        raise Refused(f"the name {word!r} is unknown except on a generator; {advice}")
    raise names.unknown(writer, word, "pass a function of that name in `bindings`")


def _check_arguments(node: ast.Call, word: str, builtin: Builtin) -> None:
    least, most = builtin.least, builtin.most
    if not least <= len(node.args) <= most:
        wanted = str(least) if least == most else f"{least} or more" if most == functions.MANY else f"{least} to {most}"
        advice = "; give fields as name=value" if builtin.keywords is None and len(node.args) > most else ""
        if word == "send" and len(node.args) == 1:
            advice = "; write send(to, event), or emit(event) for an event in this machine"
        raise Refused(f"`{word}` takes {wanted} plain argument{'s' * (wanted != '1')}, not {len(node.args)}{advice}")
    for keyword in node.keywords:
        if builtin.keywords is not None and keyword.arg not in builtin.keywords:
            raise Refused(f"`{word}` takes no keyword {keyword.arg!r}{suggest(keyword.arg, builtin.keywords)}")


def _keywords(writer: Writer, node: ast.Call) -> list[str]:
    return [f"{word.arg}={writer.value(word.value).text}" for word in node.keywords]


def _payload(writer: Writer, node: ast.Call, *, sends: bool = False) -> list[str]:
    def fitted(value: ast.expr) -> str:
        around, writer.sources = writer.sources, []  # the address and the other fields say nothing of this one
        source = writer.value(value)
        measured = Source(source.text) if source.kind in ("stepped", "lessened") else source
        text, writer.sources = writer.sent(source) if sends else writer.kept(measured), around
        return text

    return [f"{word.arg}={fitted(word.value)}" for word in node.keywords]


def _function(writer: Writer, node: ast.Call, word: str, builtin: Builtin) -> Source:
    _check_arguments(node, word, builtin)
    arguments = [writer.value(argument) for argument in node.args]
    kind = builtin.gives
    if word == "abs" or word == "clamp" or builtin.function in (min, max):  # they give one of their arguments
        if {argument.kind for argument in arguments} == {"float"}:
            kind = "float"
        elif all(argument.numeric for argument in arguments):
            kind = "number"
    texts = [writer.source(item.text) if kind == "any" and not item.numeric else item.text for item in arguments]
    return Source(writer.apply(builtin.function, *texts, *_keywords(writer, node)), kind)


def _binding(writer: Writer, node: ast.Call, word: str, function: Any) -> Source:
    if not callable(function):
        raise Refused(f"{word!r} is bound to a value, not a function; use it without brackets")
    try:
        signature_of(function, follow_wrapped=False).bind(*node.args, **{str(word.arg): None for word in node.keywords})
    except ValueError:
        pass  # some functions that are written in C do not tell
    except TypeError as error:
        advice = "it is called as written; without brackets it would be given `me`"
        raise Refused(f"the arguments do not fit {word!r}: {error} ({advice})") from None

    def argument(given: ast.expr) -> str:
        return writer.local("me") if names.is_name(given, "me") else writer.value(given).text

    writer.handed.update(node.args, (word.value for word in node.keywords))
    arguments = [*map(argument, node.args), *(f"{word.arg}={argument(word.value)}" for word in node.keywords)]
    text = f"{names.binding(writer, word, function)}({', '.join(arguments)})"
    if node not in writer.handed:
        text = names.checked_call(writer, word, text, "ignored" if node in writer.unused else "kept")
    return Source(text, "fresh")


def _action(writer: Writer, node: ast.Call, word: str) -> Source:
    if word == "log":
        if node not in writer.unused and len(node.args) == 1 and not literal_texts(node.args[0]):
            raise Refused("`log` writes to the log and gives no value; for a logarithm, write ln(x)")
        return _log(writer, node, "info")
    builtin = functions.ACTIONS[word]
    _check_arguments(node, word, builtin)
    if word in functions.PARAMETERS:
        neighbours.arguments_of(node, word)
    elif word in ("is_in", "goto", "push"):
        writer.states += literal_texts(node.args[0])
    elif word in ("age", "unset"):
        for field in (text for argument in node.args for text in literal_texts(argument)):
            writer.part.schema.field(field)
    elif word in ("set", "clone"):
        for keyword in node.keywords:
            if keyword.arg not in writer.part.schema.parts:
                found = writer.part.schema.field(str(keyword.arg))
                if isinstance(keyword.value, ast.Constant):
                    found.check(keyword.value.value)
    arguments = [writer.value(argument).text for argument in node.args]
    sends = builtin.keywords is None and word not in ("set", "clone")
    if sends and arguments and not isinstance(node.args[-1], ast.Constant):
        arguments[-1] = writer.with_sources(owners.sent_event, arguments[-1])
    keywords = _keywords(writer, node) if word in functions.PARAMETERS else _payload(writer, node, sends=sends)
    if sends and len(keywords) > _FEW_FIELDS:  # each is small, but together they are not
        keywords.append(f"**({writer.local('me')}.count_payload({len(keywords)}) or {{}})")
    return Source(f"{writer.local('me')}.{word}({', '.join([*arguments, *keywords])})", builtin.gives)


def _log(writer: Writer, node: ast.Call, level: str) -> Source:
    _check_arguments(node, "log", functions.ACTIONS["log"])
    for keyword in node.keywords:
        if keyword.arg in ("event", "exc_info", "stack_info"):
            raise Refused(f"the log keeps the keyword {keyword.arg!r} for itself; choose another")
    text = writer.apply(functions.log_text, *(writer.value(argument).text for argument in node.args))
    return Source(f"{writer.local('me')}.log.{level}({', '.join([text, *_payload(writer, node)])})")


def _random(writer: Writer, node: ast.Call, word: str) -> Source:
    if word not in functions.RANDOM:
        raise Refused(f"an expression cannot call `random.{word}`{suggest(word, functions.RANDOM)}")
    builtin = functions.RANDOM[word]
    _check_arguments(node, f"random.{word}", builtin)
    stream = f"{writer.local('me')}.random"
    if word == "shuffle":
        arguments = [f"{place(writer, node.args[0])}.changing()"]
    else:
        arguments = [writer.value(argument).text for argument in node.args]
    if builtin.function:
        return Source(writer.apply(builtin.function, stream, *map(writer.source, arguments), *_keywords(writer, node)))
    return Source(f"{stream}.{word}({', '.join(arguments)})", builtin.gives)


def _method(writer: Writer, node: ast.Call, callee: ast.Attribute) -> Source:
    word = callee.attr
    if word not in access.READING and word not in access.CHANGING:
        writer.value(callee.value)  # an unknown name gives the better error
        known = (*access.CHANGING, *access.READING)
        advice = "; use an f-string" if "format" in word else suggest(word, known, "use a Python binding")
        raise Refused(f"an expression cannot call the method {word!r}{advice}")
    if node.keywords:
        raise Refused(f"the method {word!r} takes no keywords in an expression")
    if word in access.CHANGING:
        holder = place(writer, callee.value)
        arguments = [writer.inserted(writer.value(argument), callee.value) for argument in node.args]
        return Source(f"{holder}.call({', '.join([repr(word), *arguments])})")
    holder = writer.value(callee.value).text
    if word == "cancel" and not node.args:
        return Source(writer.with_sources(access.cancel, holder))
    holder = writer.source(holder)
    return Source(writer.apply(access.method, holder, repr(word), *(writer.value(given).text for given in node.args)))


def place(writer: Writer, node: ast.expr) -> str:
    """Source for the `Place` that `node` names. Only the entity's own data and the blackboard can be changed."""
    found = names.stored(writer, node)
    if (found and isinstance(found.what, Field)) or names.is_of_me(node, "shared"):
        return writer.apply(access.Place, writer.value(node).text, "me")
    if isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Slice):
        return f"{place(writer, node.value)}.item({writer.value(node.slice).text})"
    if isinstance(node, ast.Attribute) and not found and not names.is_name(node.value, "me"):
        return f"{place(writer, node.value)}.attribute({names.check_attribute(node.attr)!r})"
    if not names.is_name(node, "me"):
        writer.value(node)
    raise Refused(f"{ast.unparse(node)!r:.60} cannot be changed; only fields and `me.shared` can")
