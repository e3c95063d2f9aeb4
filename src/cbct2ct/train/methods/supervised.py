"""One generator against a CT of the same patient. With a discriminator, this is Pix2Pix: paper 1's equation 5."""

from torch import Tensor
from torch.nn import functional

from cbct2ct.train import losses
from cbct2ct.train.data.batch import Batch
from cbct2ct.train.methods.critic import Critic
from cbct2ct.train.methods.method import Method, corrected, synthesize
from cbct2ct.train.networks.generator import Generator, own_slice
from cbct2ct.train.networks.lean import Draft, LeanGenerator
from cbct2ct.train.settings import Settings
from cbct2ct.train.trainable import Terms

DETAILED_SHARE = 0.25
EARLIER_PASSES = 0.3  # their weight, beside the last one's


class Supervised(Method):
    def __init__(self, generator: Generator, settings: Settings) -> None:
        super().__init__(generator, settings)
        if self.weights.adversarial:
            self.critics.append(Critic("ct", settings.discriminator))

    def generator_losses(self, batch: Batch) -> Terms:
        generator, terms = self.generator, {}
        if self.weights.rough and isinstance(generator, LeanGenerator) and generator.passes:
            # The rough passes are cheap and have most to learn, so only a part of the batch goes further.
            drafts = generator.drafts(batch.inputs)
            terms["rough"] = self._rough_loss(drafts, batch)
            count = max(1, round(DETAILED_SHARE * len(batch.inputs)))
            batch, draft = Batch(*(each[:count] for each in batch)), Draft(*(each[:count] for each in drafts[-1]))
            sct = synthesize(lambda inputs: generator.decode(inputs, generator.encode(inputs, draft)), batch)
        else:
            sct = synthesize(generator, batch)
        terms |= self.supervision(sct, batch)
        for critic in self.critics:
            terms["adversarial"] = self.weights.adversarial * critic.judge(self.unit(sct), self.unit(batch.ct))
        return terms

    def _rough_loss(self, drafts: list[Draft], batch: Batch) -> Tensor:
        cbct, outside, ct, weight = (
            functional.avg_pool2d(plane, plane.shape[2] // drafts[0].correction.shape[2])
            for plane in (own_slice(batch.inputs), batch.inputs[:, -1:], batch.ct, batch.weight)
        )
        ct, weight = self.unit(ct), weight * (outside < 0.01)  # a pixel that the rim cuts holds less than its target
        *earlier, last = (self.unit(corrected(cbct, draft.correction)) for draft in drafts)
        l1 = losses.l1(last, ct, weight) + EARLIER_PASSES * sum(losses.l1(each, ct, weight) for each in earlier)
        return self.weights.rough * l1 + self.weights.lesions * losses.lesion_contrast(last, ct, weight, around_px=4)
