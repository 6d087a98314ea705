"""The records of convolution and pooling."""

import numpy as np

from tapegrad.tests.record import Bad, Record
from tapegrad.tests.record import Sample as S


def windows(x, window, stride=1, padding=0, dilation=1, fill=0):
    """With the axes (batch, row, column, channel, row of the window, column of the window)."""
    window, stride, dilation = (np.broadcast_to(each, 2) for each in (window, stride, dilation))
    reach, lengths = (window - 1) * dilation + 1, np.array(x.shape[1:3])
    if padding is None:
        missing = np.maximum((-(-lengths // stride) - 1) * stride + reach - lengths, 0)
        padding = np.stack([missing // 2, missing - missing // 2], 1)
    padding = np.repeat(padding, 4 // np.size(padding)).reshape(2, 2)
    padded = np.pad(x, [(0, 0), *padding, (0, 0)], constant_values=fill)
    views = np.lib.stride_tricks.sliding_window_view(padded, reach, (1, 2))
    return views[:, :: stride[0], :: stride[1], :, :: dilation[0], :: dilation[1]]


def added_into_windows(parts, like, window, **attrs):
    places = windows(np.arange(like.size).reshape(like.shape), window, fill=like.size, **attrs)
    result = np.zeros(like.size + 1, parts.dtype)
    np.add.at(result, places, np.broadcast_to(parts, places.shape))
    return result[:-1].reshape(like.shape)


def grouped(x, axis, groups):
    return x.reshape(*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :])


def joined(x, axis):
    return x.reshape(*x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :])


def conv2d(x, filters, groups=1, **attrs):
    patches = grouped(windows(x, filters.shape[:2], **attrs), 3, groups)
    return joined(np.einsum("nhwgcij,ijcgf->nhwgf", patches, grouped(filters, 3, groups)), 3)


def conv2d_images_like(cotangent, filters, like, groups=1, **attrs):
    parts = np.einsum("nhwgf,ijcgf->nhwgcij", grouped(cotangent, 3, groups), grouped(filters, 3, groups))
    return added_into_windows(joined(parts, 3), like, filters.shape[:2], **attrs)


def conv2d_filters_like(cotangent, x, like, groups=1, **attrs):
    patches = grouped(windows(x, like.shape[:2], **attrs), 3, groups)
    return joined(np.einsum("nhwgcij,nhwgf->ijcgf", patches, grouped(cotangent, 3, groups)), 3)


def max_pool2d(x, **attrs):
    return windows(x, fill=-np.inf, **attrs).max((-2, -1))


def max_shares(x, **attrs):
    ties = (windows(x, fill=-np.inf, **attrs) == max_pool2d(x, **attrs)[..., None, None]).astype(x.dtype)
    return ties / ties.sum((-2, -1), keepdims=True)


def even_shares(x, **attrs):
    inside = windows(np.ones_like(x), **attrs)
    return inside / inside.sum((-2, -1), keepdims=True)


def selected(shares):
    return lambda *inputs, **attrs: (windows(inputs[0], **attrs) * shares(inputs[-1], **attrs)).sum((-2, -1))


def spread(shares):
    return lambda pooled, x, **attrs: added_into_windows(pooled[..., None, None] * shares(x, **attrs), x, **attrs)


def family(forward, samples, errors, **ops):
    """Each op is its reference, and the shapes of its inputs from those of the forward op's result and inputs."""
    for op, (reference, shapes) in ops.items():

        def adapt(sample, shapes=shapes):
            return S(
                *shapes(forward(*map(np.ones, sample.inputs), **sample.attrs).shape, *sample.inputs), **sample.attrs
            )

        *kinds, length = samples
        bad = [
            Bad(S(*shapes((1, 1, 1, 1), *sample.inputs), **sample.attrs), ValueError, text) for sample, text in errors
        ]
        yield Record(
            op, reference, *[list(map(adapt, kind)) for kind in kinds], lambda n, a=adapt, f=length: a(f(n)), bad
        )


ONE = (1, 1, 1, 1)

# fmt: off
RECORDS = [
    *family(conv2d,
            ([S((2, 2, 2, 1), (2, 1, 1, 2)), S((1, 2, 3, 2), (1, 2, 2, 1), stride=(1, 2), padding=None),
              S((1, 1, 3, 2), (1, 2, 1, 2), dilation=2, padding=(0, 0, 1, 0), groups=2),
              S((1, 1, 1, 4), (1, 1, 2, 2), padding=(1, 0), groups=2)],
             [S(ONE, ONE)], [S((0, 2, 2, 1), ONE), S((1, 1, 2, 0), (1, 1, 0, 2))], lambda n: S((1, 1, n, 1), ONE)),
            [(S((2, 2, 1), ONE), "the images must have rank 4"), (S((1, 1, 1, 2), ONE), "the images have 2 channels"),
             (S(ONE, (2, 1, 1, 1)), "a window that spans 2 does not fit a length of 1"),
             (S(ONE, ONE, stride=0), "the stride must be from 1"),
             (S(ONE, ONE, padding=(1, 1, 1)), "1, 2 or 4 numbers"),
             (S((1, 1, 1, 2), ONE, groups=2), "1 filters do not divide into 2 groups")],
            conv2d=(conv2d, lambda y, x, w: (x, w)),
            conv2d_images_like=(conv2d_images_like, lambda y, x, w: (y, w, x)),
            conv2d_filters_like=(conv2d_filters_like, lambda y, x, w: (y, x, w))),
    *family(max_pool2d,
            ([S((2, 2, 2, 2), window=2, stride=2), S((1, 3, 3, 1), window=(2, 3), stride=(1, 2), padding=(0, 1)),
              S((1, 2, 3, 1), window=2, stride=2, padding=None)],
             [S(ONE, window=1, stride=1)], [S((0, 2, 2, 1), window=2, stride=1), S((1, 2, 2, 0), window=2, stride=1)],
             lambda n: S((1, 1, 1, n), window=1, stride=1)),
            [(S(ONE, window=1, stride=1, padding=1), "a window would hold only padding"),
             (S(ONE, window=(1, 1, 1), stride=1), "the window must be 1 or 2 numbers")],
            max_pool2d=(max_pool2d, lambda y, x: (x,)),
            max_pool2d_backward=(spread(max_shares), lambda y, x: (y, x)),
            max_pool2d_select=(selected(max_shares), lambda y, x: (x, x)),
            avg_pool2d=(selected(even_shares), lambda y, x: (x,)),
            avg_pool2d_backward=(spread(even_shares), lambda y, x: (y, x))),
]
# fmt: on
