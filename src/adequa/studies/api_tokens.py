"""API tokens, which let a script act as a requester. Only their digests are stored."""

import secrets
import time
from dataclasses import dataclass

import sqlalchemy as sa

from adequa.errors import ConflictError, InputError, Message, NotFoundError, Setting
from adequa.studies.accounts import REQUESTER_COLUMNS, Requester, hash_text
from adequa.studies.names import validate_name
from adequa.studies.store import Store, Transaction
from adequa.studies.store.schema import api_tokens, requesters

MAX_LIFETIME_DAYS = 3650
# The prefix lets secret scanners recognize a leaked token.
_PREFIX = "adequa_"
_SECONDS_PER_DAY = 24 * 3600


@dataclass(frozen=True)
class TokenInfo:
    """A token without its secret. Times are seconds since the epoch."""

    name: str
    read_only: bool
    created_at: float
    expires_at: float | None


@dataclass(frozen=True)
class TokenHolder:
    requester: Requester
    token: TokenInfo


_INFO_COLUMNS = api_tokens.c["name", "is_read_only", "created_at", "expires_at"]


def create_token(
    store: Store, requester: Requester, name: str, *, read_only: bool = False, days: int | None = None
) -> str:
    """Store a token that expires after `days`, if given, and return its secret.

    Raises InputError for an invalid `name` or `days`, and ConflictError if a valid token has that name.
    """
    name = validate_name(name, "token")
    if days is not None and not 1 <= days <= MAX_LIFETIME_DAYS:
        raise InputError(Message(Setting("days"), f" must be from 1 to {MAX_LIFETIME_DAYS:,}, not {days}."))
    secret, now = _PREFIX + secrets.token_hex(24), time.time()

    def insert_token(tx: Transaction) -> None:
        if tx.execute(
            sa.select(api_tokens.c.id).where(_match_valid(requester), api_tokens.c.name == name)
        ).first():
            raise ConflictError(
                f"There is a token named {name!r} already. Revoke it, or choose another name."
            )
        tx.execute(
            sa.insert(api_tokens).values(
                requester_id=requester.id,
                name=name,
                digest=hash_text(secret),
                is_read_only=read_only,
                created_at=now,
                expires_at=days and now + days * _SECONDS_PER_DAY,
            )
        )

    store.write(insert_token)
    return secret


def list_tokens(store: Store, requester: Requester) -> list[TokenInfo]:
    """Return the requester's tokens that are neither revoked nor expired, oldest first."""
    query = sa.select(*_INFO_COLUMNS).where(_match_valid(requester)).order_by(api_tokens.c.id)
    with store.read() as connection:
        return [TokenInfo(*row) for row in connection.execute(query)]


def revoke_token(store: Store, requester: Requester, name: str) -> None:
    """Revoke the requester's token `name`. Raises NotFoundError if no valid token has that name."""
    update = sa.update(api_tokens).where(_match_valid(requester), api_tokens.c.name == name)
    if not store.write(lambda tx: tx.execute(update.values(revoked_at=time.time())).rowcount):
        raise NotFoundError(f"{requester.name} has no token named {name!r}.")


def find_token_holder(store: Store, secret: str) -> TokenHolder | None:
    """Return the requester and the token of `secret`, or None if it is unknown, revoked or expired."""
    query = (
        sa.select(*REQUESTER_COLUMNS, *_INFO_COLUMNS)
        .join_from(api_tokens, requesters)
        .where(api_tokens.c.digest == hash_text(secret), _match_valid(None))
    )
    with store.read() as connection:
        row = connection.execute(query).first()
    column_count = len(REQUESTER_COLUMNS)
    return TokenHolder(Requester(*row[:column_count]), TokenInfo(*row[column_count:])) if row else None


def reapply_revocations(replaced: sa.Connection, staged: Store) -> None:
    """Revoke the tokens in the restored database `staged` that are revoked in the database `replaced`."""
    revoked = replaced.scalars(
        sa.select(api_tokens.c.digest).where(api_tokens.c.revoked_at.is_not(None))
    ).all()
    update = sa.update(api_tokens).where(api_tokens.c.digest.in_(revoked), api_tokens.c.revoked_at.is_(None))
    staged.write(lambda tx: tx.execute(update.values(revoked_at=time.time())).close())


def _match_valid(requester: Requester | None) -> sa.ColumnElement[bool]:
    return sa.and_(
        api_tokens.c.requester_id == requester.id if requester else sa.true(),
        api_tokens.c.revoked_at.is_(None),
        api_tokens.c.expires_at.is_(None) | (api_tokens.c.expires_at > time.time()),
    )
