"""Turns an error of Pydantic AI or of a provider's SDK into what the controller should do."""

from pydantic_ai import exceptions as ai

from ..base import ContextOverflow, ModelError, ModelUnavailable
from ..messages import Request
from ..openai import failures
from ..openai.wire import Failure
from .catalog import PROVIDERS

# The server was never reached, or what it sent is no reply.
BROKEN = (
    ai.ModelConnectionError,
    ai.ModelRequestTimeout,
    ai.ModelEmptyResponseError,
    ai.ModelInvalidResponseError,
)
BUSY = (ai.ModelRateLimitError, ai.ModelUnavailableError, ai.ModelServerError)
MODEL_FAULT = 424  # Bedrock's status for a model that failed, also in the middle of a stream.


def explain(fault: Exception, request: Request, provider: str, key: str) -> ModelError:
    who, words = f"The provider {provider}", failures.one_line(str(fault), key)
    if isinstance(fault, ai.ModelAPIError):
        status = getattr(fault, "status_code", 0)
        failure = Failure(_body(fault), status if status >= 400 else 0)
        failure.retry_after = fault.retry_after
    else:
        failure = Failure(str(fault))
    if failures.is_blind(failure, request):
        return failures.explain_blind(failure, who, key)
    if isinstance(fault, ai.ModelContextWindowExceededError):
        return ContextOverflow(f"{who} found the request too long for its context: {words}")
    if isinstance(fault, ai.ModelQuotaExceededError):
        return ModelError(f"{who} {failures.CAUSES[402]}: {words}")
    if provider == "bedrock" and failure.status == MODEL_FAULT:
        return ModelUnavailable(f"{who} had an error in its model: {words}")
    if failure.status:
        return failures.explain(failure, who, key, _causes(provider))
    if isinstance(fault, BROKEN):
        return ModelUnavailable(f"{who} is unreachable or broke off: {words}")
    if isinstance(fault, BUSY):
        return ModelUnavailable(f"{who} is unavailable: {words}", fault.retry_after)
    if isinstance(fault, ai.UserError | ai.ModelRequestRejectedError | ai.ContentFilterError):
        return ModelError(f"{who} refused the request: {words}")
    if isinstance(fault, ai.ModelAPIError):
        return failures.explain(failure, who, key, _causes(provider))
    # An SDK raises all kinds of errors on a malformed reply, and the next reply may be sound.
    return ModelUnavailable(
        f"{who} gave no reply that can be read: {type(fault).__name__}: {words}"
    )


def _body(fault: ai.ModelAPIError) -> object:
    match fault.body:
        case {"Error": {"Message": str(words), "Code": str(code)}}:  # From boto3.
            return {"message": words, "code": code}
    return fault.body or str(fault)


def _causes(provider: str) -> dict[int, str]:
    variable = f" or {PROVIDERS[provider].key_variables[0]}" if provider in PROVIDERS else ""
    return failures.CAUSES | {
        401: f"did not accept the API key (check api_key{variable})",
        404: "has no such model or path (check the model's name and base_url)",
    }
