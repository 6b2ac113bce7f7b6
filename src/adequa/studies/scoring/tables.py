"""The cache of judges' replies."""

import sqlalchemy as sa

from adequa.studies.store.schema import make_required_column, metadata

# The digest covers the server, the model, the prompt and the texts. `judgment` is JSON with scores and span
# offsets, and has no text of the item.
scorer_replies = sa.Table(
    "scorer_replies",
    metadata,
    sa.Column("digest", sa.Text, primary_key=True),
    make_required_column("judgment", sa.Text),
)
