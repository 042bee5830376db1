"""What the user and the run have said to each other."""

from dataclasses import dataclass, field

from ...models import File, Message


@dataclass(slots=True)
class Conversation:
    """Only words that the user wrote or was shown: no prompt, call, result or error."""

    messages: list[Message] = field(default_factory=list)
    told: list[str] = field(default_factory=list)  # To the user, since they last wrote.
    unread: int = 0  # How many messages the user has written since the model's last turn.

    @property
    def said(self) -> tuple[str, ...]:
        """The user's own messages."""
        return tuple(message.content for message in self.messages if message.role == "user")

    @property
    def files(self) -> list[File]:
        return [file for message in self.messages for file in message.files]

    def tell(self, text: str) -> None:
        if text.strip():  # Some servers refuse a blank message.
            self.told.append(text)
            self.messages.append(Message("assistant", text))

    def hear(self, text: str, files: tuple[File, ...] = ()) -> None:
        self.told, self.unread = [], self.unread + 1
        self.messages.append(Message("user", text, files=files))

    def overhear(self, text: str, files: tuple[File, ...]) -> None:
        """The user has written to a child run, so this run's model need not answer."""
        self.hear(text, files)
        self.unread -= 1
