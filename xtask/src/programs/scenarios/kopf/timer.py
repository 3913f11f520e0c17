"""An operator that counts, in a ConfigMap's annotation, the times that five minutes have passed."""

import kopf

PERIOD_SECONDS = 300


@kopf.timer("configmaps", labels={"timer": kopf.PRESENT}, initial_delay=PERIOD_SECONDS, interval=PERIOD_SECONDS)
def tick(annotations: kopf.Annotations, patch: kopf.Patch, **_: object) -> None:
    ticks = int(annotations.get("ticks", "0"))
    patch.metadata.annotations["ticks"] = str(ticks + 1)
