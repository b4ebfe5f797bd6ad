"""Whom each verdict has taught, so that one that replaces it can take its lessons back."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("verdicts", sa.Column("taught", sa.Text, nullable=False, server_default="[]"))
