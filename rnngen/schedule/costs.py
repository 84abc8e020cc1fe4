from rnngen.schedule.plan import Plan
import os
def bundle_cost(plan: Plan, lanes: int) -> float:
    return float(os.environ.get("BC", 1.5))
