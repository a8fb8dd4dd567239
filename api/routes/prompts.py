"""Convert an uploaded file of prompts to the list that an evolgan block takes."""

from ninja import Field, Router, Schema

from api.requests import ApiRequest
from api.schemas import Digest, RequestSchema
from console.services.prompt_files import read_staged_prompts
from studies.spec.fields import Line

router = Router(tags=["Uploading and seeding"])


class PromptFile(RequestSchema):
    file: Digest = Field(description="The digest of a file that was sent to POST /files.")
    name: Line = Field(description="Its file name. A .txt file has a prompt on each line. Any other is a table.")


class PromptList(Schema):
    prompts: list[str]


@router.post("/prompt-lists", response=PromptList, summary="Read a file of prompts")
def read_prompt_list(request: ApiRequest, body: PromptFile) -> PromptList:
    """Returns the distinct prompts, for the key prompts of an evolgan block. Nothing is changed."""
    return PromptList(prompts=read_staged_prompts(request.auth, body.file, body.name))
