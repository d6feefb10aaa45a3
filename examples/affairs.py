"""A logit and a Tobit on Fair's (1978) survey of extramarital affairs, which ships with statsmodels."""

from statsmodels.datasets import fair

import glmle

data = fair.load_pandas().data
logit = glmle.Logit.from_formula("I(affairs > 0) ~ age + yrs_married + C(religious)", data).fit()
tobit = glmle.Tobit.from_formula("affairs ~ age + yrs_married + C(religious)", data, left=0).fit()
print(logit.summary(), logit.compare_glm(), tobit.summary(), tobit.compare_glm(), sep="\n\n")
