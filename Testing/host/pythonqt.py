"""PySide objects that behave as PythonQt's do: a property is an attribute, and a signal is named by its signature."""

import inspect
import traceback
from enum import Enum

# Qt carries on after an error in a slot; the tests must not.
slot_errors = []


def unwrap(value):
    return value.native if isinstance(value, QObject) else value


def _plain(value):
    """Not every PySide can set a property to an enum."""
    return value.value if isinstance(value, Enum) else value


def guarded(slot):
    def call(*arguments):
        try:
            slot(*arguments[: len(inspect.signature(slot).parameters)])
        except Exception:
            slot_errors.append(traceback.format_exc())

    return call


class QObject:
    NATIVE = None
    PROPERTIES = METHODS = SIGNALS = ""

    def __init__(self, *arguments):
        vars(self).update(native=self.NATIVE(*map(unwrap, arguments)), slots={})

    @classmethod
    def _offers(cls, kind, name):
        return any(name in vars(base).get(kind, "").split() for base in cls.__mro__)

    def _declared(self, name):
        if self.native.metaObject().indexOfProperty(name) < 0:
            raise AttributeError(f"Qt has no property {name}")
        return name

    def __getattr__(self, name):
        if self._offers("PROPERTIES", name):
            return self.native.property(self._declared(name))
        if self._offers("METHODS", name):
            return lambda *arguments: getattr(self.native, name)(*map(unwrap, arguments))
        raise AttributeError(f"{type(self).__name__} has no attribute named '{name}'")

    def __setattr__(self, name, value):
        if isinstance(getattr(type(self), name, None), property):
            object.__setattr__(self, name, value)
        elif not self._offers("PROPERTIES", name) or not self.native.setProperty(self._declared(name), _plain(value)):
            raise AttributeError(f"{type(self).__name__}.{name} cannot be set to {value!r}")

    def connect(self, signature, slot):
        if not self._offers("SIGNALS", signature):
            raise ValueError(f"{type(self).__name__} has no signal {signature}")
        name = signature.partition("(")[0]
        call = guarded(slot)
        if hasattr(self.native, name):
            count = 0 if signature.endswith("()") else 1
            getattr(self.native, name).connect((lambda value: call(value)) if count else (lambda: call()))
        else:
            self.slots.setdefault(signature, []).append(call)

    def _emit(self, signature, *arguments):
        for slot in () if self.native.signalsBlocked() else self.slots.get(signature, ()):
            slot(*arguments)
