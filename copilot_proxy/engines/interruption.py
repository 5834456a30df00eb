"""Waiting for a job's next event, unless something else happens first."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any, TypeVar

T = TypeVar("T")


async def next_unless(items: AsyncIterator[T], interruption: asyncio.Future[Any]) -> T | None:
    """Return the next item, or None at the end or on the interruption, which cancels the wait."""
    if interruption.done():
        return None
    item = asyncio.ensure_future(anext(items, None))
    try:
        await asyncio.wait([item, interruption], return_when=asyncio.FIRST_COMPLETED)
    finally:
        if item.cancel():
            await asyncio.wait([item])
    return None if item.cancelled() else item.result()
