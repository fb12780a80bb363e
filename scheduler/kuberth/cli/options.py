"""Options that several commands share."""

from typing import Annotated

import typer

from kuberth.config.loading import POOL_FLAG, REPLACE_FLAG

ReplaceDefaultScheduler = Annotated[
    bool,
    typer.Option(
        REPLACE_FLAG,
        help="Allow the profile name default-scheduler and the Lease kube-scheduler. Stop kube-scheduler first.",
    ),
]

NodeSelector = Annotated[
    str,
    typer.Option(POOL_FLAG, metavar="SELECTOR", help="Place pods only on nodes with these labels, such as pool=batch."),
]
