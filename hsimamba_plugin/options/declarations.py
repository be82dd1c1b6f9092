"""Option declarations, from which Processing parameters, flags and API keywords are generated."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from enum import Enum, auto
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

from ..core.errors import UserError

MAX_INT32 = 2**31 - 1

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class OptionType(Enum):
    """The type of an option's value."""

    BOOLEAN = auto()
    CHOICE = auto()
    INTEGER = auto()
    NUMBER = auto()
    TEXT = auto()
    MODEL = auto()  # the path of a .hsimamba file
    FILE = auto()
    EXTENT = auto()


@dataclass(frozen=True)
class OptionSpec:
    """The presentation and the valid values of an option.

    The option's name and default are those of the dataclass field that carries this spec.

    Attributes:
        kind: The type of the value.
        title: The label in dialogs and in the command's help.
        help: Further explanation.
        choices: The label of each valid value. The order is public: Processing uses the indices.
        minimum: The smallest valid number, inclusive.
        maximum: The largest valid number, inclusive.
        advanced: Whether Processing lists the option under "Advanced Parameters".
    """

    kind: OptionType
    title: str
    help: str = ""
    choices: Mapping[str, str] = field(default_factory=dict)
    minimum: float = 0
    maximum: float = MAX_INT32
    advanced: bool = True

    def validate_value(self, name: str, value: Any) -> None:
        """Check a value against the choices or the range.

        Args:
            name: The option's API keyword.
            value: The value to check.

        Raises:
            UserError: If `value` is invalid. The error carries `name` and `value`.
        """
        if self.kind is OptionType.CHOICE and value not in self.choices:
            raise UserError(
                f"The value is not a valid choice. Choose one of: {', '.join(self.choices)}.",
                options={name: value},
            )
        is_numeric = self.kind in (OptionType.INTEGER, OptionType.NUMBER)
        if is_numeric and not self.minimum <= value <= self.maximum:
            valid_range = f"of {self.minimum} or more"
            if value > self.maximum:
                valid_range = f"from {self.minimum} to {self.maximum}"
            raise UserError(
                f"The value is out of range. Specify a number {valid_range}.",
                options={name: value},
            )


class Declaration(NamedTuple):
    """An option's default value and its spec."""

    default: Any
    spec: OptionSpec


def declare_option(default: Any, spec: OptionSpec) -> Any:
    """Return a field for an `Options` subclass, with the given `default` and `spec`."""
    return field(default=default, metadata={"spec": spec})


@dataclass(frozen=True)
class Options:
    """Base class for a job's options, which are validated on construction.

    None means "not set", and is valid only where it is the default.
    """

    def __post_init__(self) -> None:
        for name, (default, spec) in self.get_declarations().items():
            value = getattr(self, name)
            if value is not None or default is not None:
                spec.validate_value(name, value)

    @classmethod
    def get_declarations(cls) -> dict[str, Declaration]:
        """Return the declaration of each public option, by its API keyword."""
        return {
            option.name: Declaration(option.default, option.metadata["spec"])
            for option in fields(cls)
            if option.metadata
        }


def accept_options(
    *option_classes: type[Options],
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Return a decorator that restricts a function's `**options` to the declared options.

    The decorated function lists the options in its signature, and raises `TypeError` for any
    other keyword.

    Args:
        *option_classes: The classes that declare the options.
    """
    option_parameters = {
        name: inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=declaration.default)
        for option_class in option_classes
        for name, declaration in option_class.get_declarations().items()
    }

    def restrict_keywords(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        signature = inspect.signature(function)
        named_parameters = list(signature.parameters.values())[:-1]  # without **options
        signature = signature.replace(parameters=[*named_parameters, *option_parameters.values()])

        @wraps(function)
        def call_function(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
            signature.bind(*args, **kwargs)
            return function(*args, **kwargs)

        call_function.__signature__ = signature  # type: ignore[attr-defined]
        return call_function

    return restrict_keywords
