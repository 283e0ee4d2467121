"""Running a cell: the value of its last expression, top-level await, and tracebacks that show only the user's code."""

from __future__ import annotations

import _ast
import sys

from . import displays, imports
from .hooks import after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from asyncio import AbstractEventLoop
    from types import CodeType, ModuleType, TracebackType
    from typing import Any, TextIO

MAX_VALUE = 1024 * 1024
_CO_COROUTINE = 0x80
_CO_FUTURE_ANNOTATIONS = 0x1000000
_CELL = "<cell "
_NOTHING = compile("None", "", "eval")


class Notebook:
    def __init__(self) -> None:
        self._module = type(sys)("__main__")
        self._previous_main = sys.modules["__main__"]  # still on the stack, so it must stay alive
        sys.modules["__main__"] = self._module
        self._count = 0
        self._flags = _ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        self._event_loop: AbstractEventLoop | None = None
        self._sources: dict[str, Any] = {}
        self._forgettable = ""
        after_import("linecache", self._share_sources)
        if sys.platform == "linux":
            after_import("multiprocessing.context", _fork_by_default)

    def _share_sources(self, linecache: ModuleType) -> None:
        linecache.cache.update(self._sources)
        self._sources = linecache.cache

    def run(self, source: str) -> str | None:
        """Returns the repr of the last expression."""
        self._count += 1
        name = f"{_CELL}{self._count}>"
        source = source[1:] if source.startswith("\ufeff") else source
        self._sources.pop(self._forgettable, None)
        lines = source.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        self._sources[name] = len(source), None, [line + "\n" for line in lines], name
        # A cell that defines no function can appear in no later traceback.
        self._forgettable = "" if "def" in source or "lambda" in source or "class" in source else name
        if "import" in source:
            imports.refresh()

        statements, expression = self._split(source, name, lines)
        if (statements.co_flags | expression.co_flags) & _CO_COROUTINE:
            value = self._run_async(statements, expression)
        else:
            exec(statements, vars(self._module))
            value = eval(expression, vars(self._module))
        if value is None:
            return None
        vars(self._module)["_"] = value
        displays.show(value)
        text = repr(value)
        if len(text) > MAX_VALUE:
            text = f"{text[:MAX_VALUE]}\n[... {len(text) - MAX_VALUE:,} characters left out ...]"
        return text.encode("utf-8", "backslashreplace").decode()

    def _run_async(self, *parts: CodeType) -> object:
        import asyncio

        async def cell() -> object:
            for part in parts:
                value = eval(part, vars(self._module))
                if part.co_flags & _CO_COROUTINE:
                    value = await value
            return value

        # The loop lasts, so that tasks and clients do, but runs only while a cell awaits, so that asyncio.run works.
        if self._event_loop is None or self._event_loop.is_closed():
            self._event_loop = asyncio.new_event_loop()
        task = self._event_loop.create_task(cell())
        try:
            return self._event_loop.run_until_complete(task)
        finally:
            if task.cancel():
                self._event_loop.run_until_complete(asyncio.wait([task]))
            elif not task.cancelled():
                task.exception()

    def replace_threads(self) -> None:
        """A fork has none, and `asyncio.to_thread` would wait for the old ones."""
        if self._event_loop:
            from concurrent.futures import ThreadPoolExecutor

            self._event_loop.set_default_executor(ThreadPoolExecutor())

    def _split(self, source: str, name: str, lines: list[str]) -> tuple[CodeType, CodeType]:
        """Compiles the statements and the last expression before either runs. A `;` after it makes it a statement."""
        if len(lines) == 1 and "=" not in source:  # most likely one expression, which needs no syntax tree
            try:
                return _NOTHING, self._compile(source, name, "eval")
            except SyntaxError:
                pass
        tree = self._compile(source, name, "exec", _ast.PyCF_ONLY_AST)
        last: Any = tree.body[-1] if tree.body else None
        expression = _NOTHING
        is_expression: bool = type(last) is _ast.Expr
        if is_expression and lines[last.end_lineno - 1].encode()[last.end_col_offset :].lstrip()[:1] != b";":
            expression = self._compile(_ast.Expression(tree.body.pop().value), name, "eval")
        statements = self._compile(tree, name, "exec")
        self._flags |= statements.co_flags & _CO_FUTURE_ANNOTATIONS
        return statements, expression

    def _compile(self, source: Any, name: str, mode: str, flags: int = 0) -> Any:
        return compile(source, name, mode, flags | self._flags, dont_inherit=True)


def _fork_by_default(context: ModuleType) -> None:
    """Only a fork has the cells' functions. `set_start_method` works once, so that is left for the user's code."""
    context._default_context._default_context = context._concrete_contexts["fork"]


def report(error: BaseException, stderr: TextIO) -> int:
    """Prints what Python would print for an uncaught exception, and returns the exit status."""
    try:
        sys.stdout.flush()
    except Exception:
        pass
    if isinstance(error, SystemExit) and (error.code is None or isinstance(error.code, int)):
        return (error.code or 0) & 0xFF
    try:
        if isinstance(error, SystemExit):
            print(error.code, file=stderr)
        else:
            import traceback

            traceback.print_exception(type(error), error, _users_part(error.__traceback__), file=stderr)
    except Exception:  # the cell closed the stream, or hid the traceback module behind one of its own
        sys.__excepthook__(type(error), error.with_traceback(None), None)
    return 130 if isinstance(error, KeyboardInterrupt) else 1


def _users_part(traceback: TracebackType | None) -> TracebackType | None:
    entries: list[TracebackType] = []
    while traceback:
        frame = traceback.tb_frame
        ours = frame.f_globals.get("__package__") == __package__
        if not ours and (entries or frame.f_code.co_filename.startswith(_CELL)):
            entries.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(entries):
        entry.tb_next, traceback = traceback, entry
    return traceback
