"""What can be told from the English of a request or an answer. These are rules of thumb: they send a reply back or add
a fact. None is a safeguard: that is left to the sandbox and the approver."""

import re

_FILE_NAME = re.compile(r"(?<![\w./~:@*-])(?:\./)?((?:[\w.-]+/)*[\w-][\w.-]*\.[A-Za-z][A-Za-z0-9]{0,6})(?![\w/(@])")
_CLAUSE_START = r"(?:^|[.,;:!?\n]\s*|\b(?:and|then|please|you|to|also|now|just)\s+)"
_MAKE = "create|make|write|save|store|put|copy|generate|export|build|convert|zip|compress|archive|rename|back up"
_DELETE = r"delete|remove|erase|get rid|drop|clear|clean|wipe|purge|take\b.{1,40}\b(?:off|out)"
_ALTER = (
    "change|update|edit|replace|set|fix|correct|repair|add(?! up)|append|insert|move|unpack|unzip|merge|combine|swap"
    "|concatenate|join|split|bump|increase|decrease|enable|disable|comment|uncomment|strip|commit|turn|switch|download"
    r"|extract(?=.{1,40}(?:\.zip|\.tar|\.tgz|archive))"
)
_QUESTION = re.compile(r"(?i)\s*(what|which|who|when|where|why|how|is|are|does|do|did|was|were|has|have)\b")
_NEGATIVE = re.compile(
    r"(?i)n't\b|\b(no|not|none|nothing|never|cannot|unable|fail\w*|an error|missing|denied|refused|impossible)\b"
)


def sentences(text: str) -> list[str]:
    return [sentence for sentence in re.split(r"(?<=[.!?])\s+|\n", text) if sentence.strip()]


def file_names(text: str) -> list[str]:
    """The words that look like relative paths of files, in order."""
    names = (name for name in _FILE_NAME.findall(text) if not re.search(r"^(e\.g|i\.e)$|\.(com|org|net|io)$", name))
    return list(dict.fromkeys(names))


def words(text: str) -> list[str]:
    """Every word, with paths kept whole."""
    return [word.removeprefix("./").rstrip("./") for word in re.findall(r"[\w./~-]+", text) if word.strip("./")]


def asks_to_make(request: str) -> bool:
    return _orders(request, _MAKE)


def asks_for_change(request: str) -> bool:
    return _orders(request, f"{_MAKE}|{_DELETE}|{_ALTER}")


def asks_to_delete(request: str) -> bool:
    return bool(
        re.search(rf"(?i)\b(?:{_DELETE}|delet|remov|rm|rid|trash|discard|throw|empty|tidy|prune|keep only)", request)
    )


def asks_to_edit(request: str) -> bool:
    return _orders(request, "change|update|edit|replace|set|fix|correct|switch|turn|bump|enable|disable|insert|swap")


def asks_for_program(request: str) -> bool:
    return _orders(request, "create|make|write|build|generate") and not re.search(r"(?i)\b(empty|copy|link)\b", request)


def asks_to_stop(request: str) -> bool:
    return _orders(request, "kill|stop|terminate|quit|close|end|shut|force")


def asks_to_repair(request: str) -> bool:
    return _orders(request, "fix|repair|debug|correct")


def asks_to_compute(request: str) -> bool:
    return bool(
        re.search(r"(?i)\b(how many|count|total|sum|add up|average|mean|most|least|(?!t|r)\w{3,}est)\b", request)
    )


def later_steps(request: str) -> list[str]:
    return re.split(r"(?i)\b(?:then|after that|afterwards),? ", request)[1:]


def is_question(request: str) -> bool:
    return any(map(_QUESTION.match, sentences(request)))


def asks_for_facts(request: str) -> bool:
    return is_question(request) or _orders(request, "tell|show|list|find|count|print|give")


def asks_for_account(request: str) -> bool:
    """Whether words are wanted about what is there, with no change to it."""
    if re.search(r"(?i)\b(write|draft|suggest)\b.{1,20}\b(message|description|summary)\b", request):
        return not file_names(request)
    describes = is_question(request) or _orders(request, "summari[sz]e|explain|describe|review|compare")
    return describes and not asks_for_change(request)


def asks_how(request: str) -> bool:
    """Whether commands are wanted as text, for the user to run."""
    return bool(re.search(r"(?i)\bhow (?:to|(?:do|can|should|would) (?:I|we|you|one))\b|\ban example\b", request))


def is_conditional(request: str) -> bool:
    return bool(re.search(r"(?i)\b(if|whether|unless)\b", request))


def is_negative(text: str) -> bool:
    return bool(_NEGATIVE.search(text))


def _orders(request: str, verbs: str) -> bool:
    orders = " ".join(sentence for sentence in sentences(request) if not _QUESTION.match(sentence))
    return bool(re.search(rf"(?i){_CLAUSE_START}(?:{verbs})\b(?! sure|\.\w)", orders))
