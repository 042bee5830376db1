"""Reading English as people type it. The offline model needs all of it; the tools, which check any
model's budget and work out its dates, need the numbers and the dates.
"""
