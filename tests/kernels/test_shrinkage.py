import numpy as np
import pytest
from scipy import stats

from genesift.kernels.shrinkage import surviving_shares


@pytest.mark.parametrize(("share", "deviation"), [(0, 0), (0.02, 4), (0.3, 2), (1, 1)])
def test_the_strongest_genes_keep_their_true_effect(share, deviation):
    random = np.random.default_rng(0)
    effects = random.normal(0, deviation, 20_000) * (random.random(20_000) < share)
    z = effects + random.normal(size=20_000)
    top = np.argsort(-np.abs(z))[:200]
    estimated = (surviving_shares(z[None], z[None, :1], len(z))[0][0] * np.abs(z))[top].mean()
    assert estimated == pytest.approx((effects * np.sign(z))[top].mean(), abs=0.4)


def test_a_sample_stands_for_the_other_genes():
    chosen, sampled = np.array([[3.0, 90.0]]), np.array([[0.1, -1.2, 0.4]])
    repeated = surviving_shares(np.hstack([chosen, np.tile(sampled, 20)]), sampled, 62)[0]
    assert np.hstack(surviving_shares(chosen, sampled, 62)) == pytest.approx(repeated[:, :5])


def test_shares_are_the_posterior_means_of_the_fitted_mixture():
    z, variances = np.random.default_rng(0).standard_t(3, 2000).round(1), 1 + np.append(0, 2.0 ** np.arange(-1, 12))
    mixture, between = 0.25 ** np.arange(len(variances)), np.linspace(0, 12, 997)
    for _ in range(300):
        joint = mixture * stats.norm.pdf(z[:, None], scale=np.sqrt(variances))
        mixture = (joint / joint.sum(axis=1, keepdims=True)).mean(axis=0)
    joint = mixture * stats.norm.pdf(between[:, None], scale=np.sqrt(variances))
    exact = joint @ (1 - 1 / variances) / joint.sum(axis=1)
    np.testing.assert_allclose(surviving_shares(z[None], between[None], len(z))[1][0], exact, atol=1e-5)


def test_a_batch_with_masks_gives_each_member_its_own_shares():
    random = np.random.default_rng(0)
    chosen, sampled = (random.normal(size=(3, 2, genes)) * [[[1]], [[2]], [[30]]] for genes in (6, 200))
    among = random.random((3, 6)) < 0.7, random.random((3, 200)) < 0.7
    together = surviving_shares(chosen, sampled, 900, among)
    for k in range(3):
        alone = surviving_shares(chosen[k][:, among[0][k]], sampled[k][:, among[1][k]], 900)
        for batch, mask, own in zip(together, among, alone, strict=True):
            np.testing.assert_allclose(batch[k][:, mask[k]], own, rtol=1e-10)
