"""The query parameters that select runs, for the routes about many runs."""

from ninja import Field, Schema

from dashboard.queries.selection import Selection


class Selected(Schema):
    """A run must fit every parameter that is given."""

    run: list[str] = Field([], description="Names of runs, archived or not")
    ids: str = Field("", description="More runs, by the ids that `/table` gives, as in `3-9.12`")
    group: str = ""
    project: str = ""
    tag: str = ""
    archived: bool = False
    filter: str = Field(
        "", description="Conditions such as `lr=0.01 val/acc>0.9`, and words to search for"
    )

    def selection(self) -> Selection:
        return Selection(
            self.filter, self.tag, self.group, self.project, self.archived, self.run, self.ids
        )
