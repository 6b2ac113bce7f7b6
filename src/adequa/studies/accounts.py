"""Requester accounts and authentication: one-time links, passwords and sessions."""

import hashlib
import re
import secrets
import time
from dataclasses import dataclass
from functools import cache
from math import ceil

import sqlalchemy as sa
from pwdlib import PasswordHash

from adequa.errors import ConflictError, InputError, NotFoundError, ThrottledError
from adequa.studies.store import Store, Transaction
from adequa.studies.store.schema import credentials, requesters, sign_in_attempts

DEFAULT_REQUESTER_NAME = "admin"
LINK_SECONDS = 24 * 3600
SESSION_SECONDS = 30 * 24 * 3600
BROWSER_SECONDS = 365 * 24 * 3600
PASSWORD_LENGTHS = range(10, 257)
# Failed sign-ins allowed per name: from one address or known browser, and from all unknown browsers.
MAX_ATTEMPTS = 10
MAX_ATTEMPTS_PER_NAME = 100
ATTEMPT_MINUTES = 15
ATTEMPT_SECONDS = 60 * ATTEMPT_MINUTES


@dataclass(frozen=True)
class Requester:
    id: int
    name: str
    has_password: bool
    # Whether a project's invitation created the account, which then works only within projects.
    is_guest: bool


REQUESTER_COLUMNS = (
    *requesters.c["id", "name"],
    requesters.c.password_hash.is_not(None),
    requesters.c.is_guest,
)
_REQUESTER = sa.select(*REQUESTER_COLUMNS)


def list_requesters(store: Store) -> list[Requester]:
    with store.read() as connection:
        return [Requester(*row) for row in connection.execute(_REQUESTER.order_by(requesters.c.id))]


def get_or_create_requester(store: Store, name: str | None) -> Requester:
    """Return the requester `name`, or the first requester if `name` is None.

    Only that first requester is created on demand. Raises NotFoundError for an unknown `name`.
    """
    accounts = list_requesters(store)
    if name is None and not accounts:
        store.write(
            lambda tx: tx.execute(_REQUESTER).first() or _insert_requester(tx, DEFAULT_REQUESTER_NAME)
        )
        accounts = list_requesters(store)
    for requester in accounts:
        if name is None or requester.name == name.lower():
            return requester
    raise NotFoundError(f"There is no requester named {name!r}. `adequa user list` shows who there is.")


def _validate_requester_name(name: str) -> str:
    name = name.strip().lower()
    if not re.fullmatch(r"\w[\w.@+-]{0,99}", name):
        raise InputError("A requester's name has up to 100 letters, digits and . @ + - _, without spaces.")
    return name


def add_requester(store: Store, name: str) -> Requester:
    name = _validate_requester_name(name)

    def insert_if_unique(tx: Transaction) -> Requester:
        if tx.execute(_REQUESTER.where(requesters.c.name == name)).first():
            raise ConflictError(f"{name} is a requester already. `adequa user link` restores their sign-in.")
        return _insert_requester(tx, name)

    return store.write(insert_if_unique)


def insert_guest(tx: Transaction, name: str, password_hash: str) -> tuple[Requester, str]:
    """Create a guest account, and return it with a session token. Raises ConflictError for a used `name`."""
    name = _validate_requester_name(name)
    if tx.execute(_REQUESTER.where(requesters.c.name == name)).first():
        raise ConflictError(f"The name {name} is taken. Choose another, or sign in if the account is yours.")
    guest = _insert_requester(tx, name, password_hash=password_hash, is_guest=True)
    return guest, _issue_token(tx, guest.id, "session", SESSION_SECONDS)


def promote_guest(store: Store, requester: Requester) -> None:
    """Allow `requester` to create projects, and studies outside them."""
    update = sa.update(requesters).where(requesters.c.id == requester.id).values(is_guest=False)
    store.write(lambda tx: tx.execute(update).close())


def create_sign_in_token(store: Store, requester: Requester) -> str:
    """Create and return a single-use token that is valid for a day. Revokes any earlier one."""

    def replace_token(tx: Transaction) -> str:
        _revoke_credentials(tx, credentials.c.requester_id == requester.id, credentials.c.purpose == "link")
        return _issue_token(tx, requester.id, "link", LINK_SECONDS)

    return store.write(replace_token)


def sign_in_by_link(store: Store, token: str) -> str:
    def redeem_token(tx: Transaction) -> str:
        deletion = (
            sa.delete(credentials)
            .where(_match_valid_token(token, "link"))
            .returning(credentials.c.requester_id)
        )
        if (requester_id := tx.execute(deletion).scalar()) is None:
            raise NotFoundError("This sign-in link was already used, or has expired.")
        return _issue_token(tx, requester_id, "session", SESSION_SECONDS)

    return store.write(redeem_token)


def sign_in(store: Store, name: str, password: str, address: str, browser: str = "") -> str:
    """Verify `password` and return a new session token.

    A valid `browser` token from `rotate_browser_token` exempts the attempt from the per-name limit that
    unknown browsers share. Raises ThrottledError over a limit, and InputError for wrong credentials.
    """
    name = name.strip().lower()
    with store.read() as connection:
        account = next((row for row in connection.execute(sa.select(requesters)) if row.name == name), None)
        browser_owner_id = connection.scalar(
            sa.select(credentials.c.requester_id).where(_match_valid_token(browser, "browser"))
        )
    address_prefix = f"{hash_text(name)}:address:"
    if account and account.id == browser_owner_id:
        attempt_key, limits = f"{hash_text(name)}:browser:{hash_text(browser)}", {}
    else:
        attempt_key, limits = address_prefix + hash_text(address), {address_prefix: MAX_ATTEMPTS_PER_NAME}

    def record_attempt(tx: Transaction) -> None:
        now = time.time()
        tx.execute(sa.delete(sign_in_attempts).where(sign_in_attempts.c.at < now - ATTEMPT_SECONDS))
        for prefix, max_attempts in (limits | {attempt_key: MAX_ATTEMPTS}).items():
            attempt_times = (
                tx.execute(sa.select(sign_in_attempts.c.at).where(_match_attempts(prefix))).scalars().all()
            )
            if len(attempt_times) >= max_attempts:
                seconds = ceil(min(attempt_times) + ATTEMPT_SECONDS - now)
                raise ThrottledError(
                    f"Too many wrong passwords. Wait {ceil(seconds / 60)} min, or use a sign-in link.",
                    seconds,
                )
        tx.execute(sa.insert(sign_in_attempts).values(name_digest=attempt_key, at=now))

    store.write(record_attempt)
    # Verify a dummy hash for an unknown name, so that response time does not reveal which names exist.
    is_password_valid = len(password) in PASSWORD_LENGTHS and _get_password_hasher().verify(
        password, (account and account.password_hash) or _get_dummy_hash()
    )
    if account is None or not is_password_valid:
        raise InputError("The name or the password is wrong.")

    def open_session(tx: Transaction) -> str:
        tx.execute(sa.delete(sign_in_attempts).where(_match_attempts(attempt_key)))
        return _issue_token(tx, account.id, "session", SESSION_SECONDS)

    return store.write(open_session)


def rotate_browser_token(store: Store, session: str, browser: str) -> str:
    """Revoke `browser` and return a new browser token, or "" if `session` is invalid.

    The token identifies the browser at its next sign-in, and grants no access.
    """

    def replace_token(tx: Transaction) -> str:
        _revoke_credentials(tx, _match_valid_token(browser, "browser"))
        owner = tx.execute(
            sa.select(credentials.c.requester_id).where(_match_valid_token(session, "session"))
        ).scalar()
        return "" if owner is None else _issue_token(tx, owner, "browser", BROWSER_SECONDS)

    return store.write(replace_token)


def find_requester_by_session(store: Store, session: str) -> Requester | None:
    with store.read() as connection:
        row = connection.execute(
            _REQUESTER.join(credentials).where(_match_valid_token(session, "session"))
        ).first()
    return Requester(*row) if row else None


def sign_out(store: Store, session: str) -> None:
    store.write(lambda tx: _revoke_credentials(tx, credentials.c.digest == hash_text(session)))


def hash_password(password: str) -> str:
    """Return the hash to store. Raises InputError unless the length of `password` is in PASSWORD_LENGTHS."""
    if len(password) not in PASSWORD_LENGTHS:
        raise InputError(f"A password needs {PASSWORD_LENGTHS[0]} to {PASSWORD_LENGTHS[-1]} characters.")
    return _get_password_hasher().hash(password)


def set_password(store: Store, requester: Requester, password: str, session: str) -> None:
    """Set the password, and revoke all of the requester's credentials except `session`."""
    password_hash = hash_password(password)

    def store_password(tx: Transaction) -> None:
        tx.execute(
            sa.update(requesters).where(requesters.c.id == requester.id).values(password_hash=password_hash)
        )
        tx.execute(sa.delete(sign_in_attempts).where(_match_attempts(hash_text(requester.name))))
        _revoke_credentials(
            tx, credentials.c.requester_id == requester.id, credentials.c.digest != hash_text(session)
        )

    store.write(store_password)


def _insert_requester(tx: Transaction, name: str, **values: object) -> Requester:
    statement = sa.insert(requesters).values(name=name, created_at=time.time(), **values)
    return Requester(*tx.execute(statement.returning(*REQUESTER_COLUMNS)).one())


def _issue_token(tx: Transaction, requester_id: int, purpose: str, seconds: float) -> str:
    _revoke_credentials(tx, credentials.c.expires_at < time.time())
    token = secrets.token_hex(24)
    values = {"requester_id": requester_id, "purpose": purpose, "expires_at": time.time() + seconds}
    tx.execute(sa.insert(credentials).values(digest=hash_text(token), **values))
    return token


def _revoke_credentials(tx: Transaction, *where: sa.ColumnElement[bool]) -> None:
    tx.execute(sa.delete(credentials).where(*where))


def _match_valid_token(token: str, purpose: str) -> sa.ColumnElement[bool]:
    return sa.and_(
        credentials.c.digest == hash_text(token),
        credentials.c.purpose == purpose,
        credentials.c.expires_at > time.time(),
    )


def _match_attempts(prefix: str) -> sa.ColumnElement[bool]:
    """Return the SQL condition for sign-in attempts whose key starts with `prefix`.

    A key is the digest of the name, followed by the digest of the address or the browser token.
    """
    return sign_in_attempts.c.name_digest.startswith(prefix)


def hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


@cache
def _get_password_hasher() -> PasswordHash:
    return PasswordHash.recommended()


@cache
def _get_dummy_hash() -> str:
    return _get_password_hasher().hash(secrets.token_hex())
