"""Tags and filters for the console's templates."""

from django import template

from console.navigation import Navigation, build_navigation
from evolgan_core.formatting import format_duration

register = template.Library()
register.filter(format_duration)


@register.simple_tag(takes_context=True)
def get_navigation(context: template.RequestContext) -> Navigation:
    return build_navigation(context.request.path, is_admin=context.request.user.is_superuser)


@register.filter
def format_percent(fraction: float) -> str:
    return f"{fraction:.0%}"


@register.filter
def format_number(number: float) -> str:
    """Format `number` with three significant digits, or as an integer from 1,000."""
    return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.3g}"
