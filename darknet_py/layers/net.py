"""The [net] section."""

from __future__ import annotations

from dataclasses import dataclass

from darknet_py.errors import DarknetError
from darknet_py.formats.cfg import Option
from darknet_py.layers.base import Keyed, Shape, aside, flag, integer


@dataclass(frozen=True, kw_only=True)
class Net(Keyed):
    ignored = """
        batch subdivisions time_steps track augment_speed sequential_subdivisions
        init_sequential_subdivisions use_cuda_graph mosaic_bound
        try_fix_nan inputs max_batches learning_rate learning_rate_min momentum decay policy burn_in
        power step scale steps scales seq_scales gamma sgdr_cycle sgdr_mult adam B1 B2 eps
        loss_scale dynamic_minibatch optimized_memory workspace_size_limit_MB cudnn_half
        angle aspect blur gaussian_noise mixup cutmix
        min_crop max_crop min_ratio max_ratio center resize_step label_smooth_eps attention
        adversarial_lr max_chart_loss ema_alpha weights_reject_freq equidistant_point
        badlabels_rejection_percentage num_sigmas_reject_badlabels
        contrastive contrastive_jit_flip contrastive_color unsupervised
    """

    width: int = integer()
    height: int = integer()
    channels: int = integer()
    letter_box: bool = flag()

    # How training varies its pictures.
    flip: int | DarknetError = aside(Option.integer, 1)
    mosaic: int | DarknetError = aside(Option.integer, 1)
    hue: float | DarknetError = aside(Option.number, 0.0)
    saturation: float | DarknetError = aside(Option.number, 1.0)
    exposure: float | DarknetError = aside(Option.number, 1.0)

    @property
    def shape(self) -> Shape:
        return Shape(self.channels, self.height, self.width)
