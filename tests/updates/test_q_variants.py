import jax
import numpy as np
import pytest

import jaxrl_tabular as jt

Q, OTHER = np.array([[1.0, 2.0], [8.0, 4.0]]), np.array([[0.0, 0.0], [2.0, 6.0]])


@pytest.mark.parametrize(
    ("discount", "mask", "maxmin", "speedy", "differential"),
    [(0.5, None, 2.25, 3.25, 3.5), (0.5, [True, False], 2, 4.25, 3.5), (0.0, [False, True], 1.75, 1.75, 2.5)],
)
def test_by_hand(discount, mask, maxmin, speedy, differential):
    @jax.jit
    def rules(t):
        return (
            jt.updates.maxmin_q_learning(Q, t, 0.25, [OTHER]),
            jt.updates.speedy_q_learning(Q, t, 0.25, OTHER),
            *jt.updates.differential_q_learning(Q, t, 0.25, rate=1.0, eta=0.5),
        )

    *tables, rate = rules(jt.Transition(0, 1, 1.0, discount, 1, next_mask=mask))
    np.testing.assert_array_equal(tables, [[[1, x], [8, 4]] for x in (maxmin, speedy, differential)])
    assert rate == 1 + 0.5 * (differential - 2)


@pytest.mark.parametrize(("rule", "extra"), [(jt.updates.maxmin_q_learning, Q), (jt.updates.speedy_q_learning, [Q])])
def test_tables_of_another_shape_are_refused(rule, extra):
    with pytest.raises(ValueError, match="shape"):
        rule(Q, jt.Transition(0, 1, 1.0, 0.5, 1), 0.1, extra)
