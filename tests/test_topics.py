import pickle
import signal
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, sparse, stats
from scipy.special import gammaln, softmax
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import sojourn as sj
from benchmarks.topics import bytes_a_token, loses_a_topic
from sojourn.topics import storage
from sojourn.topics.chain import Chain

STORED = Path(__file__).parent / "stored"
# Griffiths and Steyvers's bars: each topic is a row or a column of a 5 x 5 picture.
BARS = np.vstack([np.kron(np.eye(5), np.ones(5)), np.kron(np.ones(5), np.eye(5))]) / 5
ALPHA = np.linspace(0.05, 0.5, 10)

FEED_FRACTIONS = """
    check_array_api_input check_dict_unchanged check_dont_overwrite_parameters check_dtype_object
    check_estimator_sparse_array check_estimator_sparse_matrix check_estimator_sparse_tag
    check_estimators_dtypes check_estimators_fit_returns_self check_estimators_nan_inf
    check_estimators_overwrite_params check_estimators_pickle check_f_contiguous_array_estimator
    check_fit2d_1feature check_fit2d_1sample check_fit2d_predict1d check_fit_check_is_fitted
    check_fit_idempotent check_fit_score_takes_y check_methods_sample_order_invariance
    check_methods_subset_invariance check_n_features_in check_n_features_in_after_fitting
    check_pipeline_consistency check_readonly_memmap_input check_transformer_data_not_an_array
    check_transformer_general check_transformer_n_iter check_transformer_preserve_dtypes
""".split()  # noqa: SIM905


def bars(documents, seed=1):
    random = np.random.default_rng(seed)
    shares = random.dirichlet(ALPHA, documents)
    return random.multinomial(100, shares @ BARS), shares


@pytest.fixture(scope="module")
def fitted():
    return sj.LDA(10, max_iter=300, random_state=1).fit(bars(700)[0])


def quick(count=4, **options):
    return sj.LDA(count, **{"max_iter": 12, "random_state": 1} | options)


@parametrize_with_checks(
    [quick()],
    expected_failed_checks=lambda _: dict.fromkeys(FEED_FRACTIONS, "fractions are not counts"),
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@parametrize_with_checks([quick()])
def test_scikit_learns_checks_all_pass_on_counts(estimator, check, monkeypatch):
    from sojourn.topics.corpus import Corpus

    def rounded(counts):
        counts = sparse.csr_array(counts, dtype=float, copy=True)
        counts.data = np.sign(counts.data) * np.ceil(abs(counts.data) % 50)
        return Corpus(counts)

    monkeypatch.setattr("sojourn.topics.inputs.Corpus", rounded)
    check(estimator)


def test_it_recovers_topics_priors_and_shares(fitted):
    topics = fitted.components_ / fitted.components_.sum(axis=1, keepdims=True)
    distances = abs(BARS[:, None] - topics).sum(axis=2) / 2
    _, match = optimize.linear_sum_assignment(distances)
    # The smallest topic has 1,300 tokens, whose sampling error alone is a distance of 0.022.
    assert distances[range(10), match].max() < 4.5 * 0.022
    assert np.corrcoef(fitted.doc_topic_prior_[match], ALPHA)[0, 1] > 0.95
    counts, shares = bars(200, seed=2)
    assert np.corrcoef(fitted.transform(counts)[:, match].ravel(), shares.ravel())[0, 1] > 0.95
    assert fitted.components_.sum() == pytest.approx(70_000 + 250 * fitted.topic_word_prior_)
    assert len(fitted.log_likelihood_) == fitted.n_iter_ == 300


def test_the_defaults_seldom_lose_a_topic():
    """One run in 40 does. With priors that are learned from the first sweeps, one in two."""
    assert sum(map(loses_a_topic, range(8))) <= 1


def test_given_priors_stay_as_given():
    model = quick(doc_topic_prior=[1, 2, 3, 4.5], topic_word_prior=0.3).fit(bars(20)[0])
    assert (model.doc_topic_prior_.tolist(), model.topic_word_prior_) == ([1, 2, 3, 4.5], 0.3)


def test_the_estimate_is_the_posterior_mean():
    """One word in one token: its topic has the prior's law, which a single state could not show."""
    model = sj.LDA(2, [1, 3], 0.5, max_iter=300, random_state=1).fit([[1]])
    assert stats.binomtest(round(50 * (model.components_[0, 0] - 0.5)), 50, 0.25).pvalue > 1e-4


def test_folding_in_matches_enumeration():
    model = sj.LDA(3, [0.2, 0.5, 1.0], 0.1, max_iter=1).fit([[1, 1, 1]])
    model.components_ = chances = np.array([[6, 3, 1], [2, 2, 6], [1, 8, 1]]) / 10
    words, alpha = [0, 0, 1, 2], model.doc_topic_prior_
    states = np.array(list(product(range(3), repeat=4)))
    tallies = (states[..., None] == range(3)).sum(axis=1) + alpha
    law = softmax(np.log(chances[states, words]).sum(axis=1) + gammaln(tallies).sum(axis=1))
    draws = []
    for model.seed_ in range(200):
        draws.append(model.transform([[2, 1, 1]])[0])

    def z(truth):
        return (abs(np.mean(draws, axis=0) - truth / truth.sum()) / stats.sem(draws)).max()

    assert z(law @ tallies) < 4.5
    assert z(softmax(np.log(chances[states, words]).sum(axis=1)) @ tallies) > 4.5


def test_perplexity_of_one_topic_is_the_unigram_models():
    model = quick(1, topic_word_prior=1.0).fit([[2, 5, 0]])
    assert model.perplexity([[10, 0, 0]]) == pytest.approx(10 / 3)
    assert model.score([[0, 8, 0], [0, 0, 2]]) == pytest.approx(4 * np.log(0.6) + np.log(0.1))


def test_perplexity_does_not_see_the_tokens_that_it_scores(fitted):
    """No model can predict uniform noise better than the uniform law does."""
    noise = np.random.default_rng(1).multinomial(20, np.full(25, 1 / 25), 500)
    assert fitted.perplexity(noise) > 25 > fitted.perplexity(bars(100, seed=3)[0])


def test_coherence_and_top_words():
    counts = np.array([[1, 1, 0], [2, 1, 0], [1, 0, 0], [0, 0, 3]])
    model = quick(2).fit(counts, vocabulary={"b": 1, "a": 0, "c": 2})
    model.components_ = np.array([[3.0, 2, 1], [1, 2, 3]])
    assert model.top_words(2) == [["a", "b"], ["c", "b"]]
    assert model.top_words(9, ["x", "y", "z"])[1] == ["z", "y", "x"]
    assert model.coherence(counts, 2) == pytest.approx([np.log(4 / 3) / np.log(2), -1])
    assert model.coherence(counts, 2, "umass") == pytest.approx([np.log(3 / 3), np.log(1 / 1)])
    assert quick(1).fit(counts).top_words(1) == [[0]]
    assert quick(1).fit(pd.DataFrame(counts, columns=list("pqr"))).top_words(1) == [["p"]]


def test_a_grid_search_over_a_pipeline_finds_the_number_of_topics():
    texts = [" ".join(f"w{k} " * n for k, n in enumerate(row)) for row in bars(150)[0]]
    pipeline = make_pipeline(CountVectorizer(), quick(max_iter=60))
    search = GridSearchCV(pipeline, {"lda__n_components": [1, 3, 10]}, cv=2).fit(texts)
    assert search.best_params_ == {"lda__n_components": 10}
    assert search.best_estimator_.get_feature_names_out()[-1] == "lda9"


@pytest.mark.parametrize(("count", "threads"), list(product([10, 400], [1, 2])))
def test_the_same_seed_and_threads_give_identical_results(count, threads):
    counts = bars(700)[0]
    first, second, other = (
        quick(count, n_jobs=threads, random_state=seed, max_iter=6).fit(counts)
        for seed in (1, 1, 2)
    )
    np.testing.assert_array_equal(first.components_, second.components_)
    np.testing.assert_array_equal(first.transform(counts[:9]), second.transform(counts[:9]))
    assert (first.assignments_ != other.assignments_).any()


def test_every_form_of_the_same_counts_gives_the_same_result(monkeypatch):
    counts = bars(30)[0]
    expected = quick().fit_transform(counts)
    whole = sparse.csr_matrix(counts)
    backwards = sparse.csr_matrix(counts[:, ::-1])
    backwards = sparse.csr_matrix((backwards.data, 24 - backwards.indices, backwards.indptr))
    columns = np.repeat(whole.indices, whole.data)
    one_by_one = sparse.csr_array((np.ones(3000), columns, np.arange(31) * 100))
    before = backwards.indices.copy()
    forms = [counts.tolist(), counts.astype("f2"), whole.tocsc(), backwards, one_by_one]
    for form in forms:
        np.testing.assert_array_equal(quick().fit_transform(form), expected)
    np.testing.assert_array_equal(backwards.indices, before)
    monkeypatch.setattr("sojourn.topics.corpus.PIECE", 40)
    np.testing.assert_array_equal(quick(n_jobs=2).fit_transform(counts), expected)


def test_empty_documents_and_unseen_words_get_the_prior():
    counts = np.pad(bars(50)[0], ((0, 1), (0, 1)))
    model = quick().fit(counts)
    new = np.array([counts[-1], counts[-1], counts[0], counts[0]])
    new[[1, 3], -1] = 7
    shares = model.transform(new)
    np.testing.assert_allclose(
        shares[:2], [model.doc_topic_prior_ / sum(model.doc_topic_prior_)] * 2
    )
    np.testing.assert_array_equal(shares[2], shares[3])
    assert np.isfinite(model.perplexity(new))


@pytest.mark.parametrize("prior", [None, 1e-10, 1e10])
@pytest.mark.parametrize("count", [20, 512])
def test_many_topics_and_extreme_priors(count, prior):
    counts = bars(50)[0]
    model = quick(count, doc_topic_prior=prior, topic_word_prior=prior).fit(counts)
    np.testing.assert_allclose(model.transform(counts).sum(axis=1), 1)
    assert np.isfinite([*model.log_likelihood_, model.perplexity(counts)]).all()
    assert (model.components_ > 0).all()


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        (TfidfTransformer().fit_transform(bars(5)[0]), "Fractional.*tf-idf.*CountVectorizer"),
        ([[1, 2], [3, -1]], "Negative values in data: row 1, column 1 holds -1"),
        ([[1, np.nan]], "NaN"),
        (np.zeros((3, 4)), "empty"),
        (np.zeros((0, 4)), "empty"),
        (sparse.csr_array((3, 0)), "empty"),
        ([], "empty"),
        (["some text", "more"], "CountVectorizer"),
    ],
)
def test_bad_counts_are_named(counts, message):
    with pytest.raises(sj.DataError, match=message):
        quick().fit(counts)


@pytest.mark.parametrize(
    "option",
    [
        {"n_components": 0},
        {"max_iter": 2.5},
        {"doc_topic_prior": [1, 2]},
        {"doc_topic_prior": "auto"},
        {"topic_word_prior": 0},
        {"topic_word_prior": np.nan},
        {"n_jobs": 0},
        {"random_state": -1},
    ],
    ids=str,
)
def test_bad_options_are_named(option):
    with pytest.raises(sj.OptionError, match=next(iter(option))):
        quick().set_params(**option).fit([[1, 2]])


def test_limits():
    with pytest.raises(sj.LimitError, match="tokens"):
        quick().fit([[1e12, 1]])
    with pytest.raises(sj.LimitError, match="65,000"):
        quick(10**6).fit([[1, 1]])
    with pytest.raises(sj.LimitError, match="GB"):
        quick(60_000).fit(sparse.eye_array(2, 10**7))
    with pytest.raises(sj.LimitError, match="fewer documents"):
        quick(60_000, max_iter=1).fit([[1, 1]]).transform(sparse.eye_array(5 * 10**6, 2))


def test_a_failed_fit_leaves_the_model_whole():
    model = quick()
    with pytest.raises(NotFittedError):
        model.transform([[1]])
    before = model.fit_transform([[1, 2]])
    with pytest.raises(sj.DataError):
        model.fit([[1, 2, -3]])
    with pytest.raises(sj.DataError, match="expecting 2"):
        model.transform([[1, 2, 3]])
    np.testing.assert_array_equal(model.transform([[1, 2]]), before)


@pytest.mark.parametrize("at", [2, 45])
def test_ctrl_c_keeps_the_state_and_training_continues(at, monkeypatch, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    sweep, calls = Chain.sweep, iter(range(1, 1000))

    def pressing(*arguments):
        if next(calls) == at:
            signal.raise_signal(signal.SIGINT)
        sweep(*arguments)

    monkeypatch.setattr(Chain, "sweep", pressing)
    counts, model = bars(700)[0], quick(10, max_iter=60, n_jobs=2, warm_start=True)
    with pytest.raises(sj.Interrupted, match=f"{at} sweeps") as caught:
        model.fit(counts)
    assert caught.value.fit is model
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert model.components_.sum() == pytest.approx(70_000 + 250 * model.topic_word_prior_)
    trace = model.set_params(max_iter=1).fit(counts).log_likelihood_
    assert len(trace) == at + 1
    assert abs(trace[-1] - trace[-2]) < abs(trace[-1] - trace[0])


def test_a_warm_start_on_new_documents_keeps_the_topics(fitted):
    model = pickle.loads(pickle.dumps(fitted)).set_params(warm_start=True, max_iter=4)
    assert model.fit(bars(300, seed=5)[0]).n_iter_ == 4
    assert list(map(set, model.top_words(5))) == list(map(set, fitted.top_words(5)))
    with pytest.raises(sj.OptionError, match="10 topics"):
        model.set_params(n_components=3).fit(bars(5)[0])


def test_progress_is_shown_when_asked_for(capsys):
    quick(progress=True).fit([[1, 2]])
    assert "Sweeps" in capsys.readouterr().err
    quick().fit([[1, 2]])
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("count", [32, 400])
def test_memory_is_at_most_16_bytes_a_token(count):
    """The worst case, in which no word repeats within a document."""
    counts = sparse.csr_array(np.ones((1500, 1000)))
    assert 10 < bytes_a_token(counts, count) <= 16


def test_a_saved_model_behaves_and_continues_as_the_original(tmp_path):
    counts = pd.DataFrame(bars(40)[0], columns=[f"é{k}" for k in range(25)])
    model = quick(np.int64(4), doc_topic_prior=np.arange(1, 5), warm_start=True).fit(counts)
    model.save(tmp_path / "model")
    copy = sj.LDA.load(tmp_path / "model")
    assert copy.top_words() == model.top_words()
    np.testing.assert_array_equal(copy.transform(counts), model.transform(counts))
    np.testing.assert_array_equal(copy.fit(counts).components_, model.fit(counts).components_)
    assert copy.n_iter_ == 24


@pytest.mark.parametrize("path", sorted(STORED.glob("topics_*")), ids=lambda path: path.name)
def test_stored_files_keep_opening(path):
    model = sj.LDA.load(path)
    assert sorted(map(sorted, model.top_words(2))) == [["apple", "pear"], ["cat", "dog"]]
    assert model.transform([[9, 9, 0, 0]]).max() > 0.9
    counts = np.kron(np.eye(2), np.full((3, 2), 5))
    assert model.set_params(warm_start=True).fit(counts).n_iter_ == 100


def test_files_that_cannot_be_used_are_named(tmp_path, monkeypatch):
    path, model = tmp_path / "model", quick().fit([[1, 2]])
    with pytest.raises(sj.FileError, match="No such file"):
        sj.LDA.load(path)
    model.save(path)
    for content in b"", path.read_bytes()[:200], pickle.dumps(model):
        path.write_bytes(content)
        with pytest.raises(sj.FileError, match="damaged"):
            sj.LDA.load(path)
    model.assignments_[0] = 4
    model.save(path)
    with pytest.raises(sj.FileError, match="damaged"):
        sj.LDA.load(path)
    monkeypatch.setattr(storage, "FORMAT_VERSION", 0)
    with pytest.raises(sj.FileError, match="Upgrade"):
        sj.LDA.load(path)


def test_topics_do_without_jax(fresh_python):
    fresh_python("import sys, sojourn.topics.text.report; assert 'jax' not in sys.modules")
