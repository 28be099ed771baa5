from .averages import moving_average as moving_average
from .eom import eom_filter as eom_filter
from .eom import month_ends as month_ends
from .julian import with_gregorian_date as with_gregorian_date
from .julian import with_julian_day as with_julian_day
from .regression import moving_regression as moving_regression
from .stats import moving_stats as moving_stats
from .stream import MovingAverageStream as MovingAverageStream
