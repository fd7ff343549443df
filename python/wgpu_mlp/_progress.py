"""What `verbose` prints: scikit-learn's line for each epoch, and a percentage in between."""


class Progress:
    def __init__(self, is_on: bool, epochs_before: int, loss_factor: float) -> None:
        self._is_on, self._epoch, self._factor = is_on, epochs_before, loss_factor

    def show(self, share: float, losses: list[float]) -> None:
        if not self._is_on:
            return
        for loss in losses:
            self._epoch += 1
            print(f"Iteration {self._epoch}, loss = {loss * self._factor:.8f}", flush=True)
        if not losses and share < 1:
            # A terminal and a notebook both write the next line over this one.
            print(f"{share:4.0%} done", end="\r", flush=True)
