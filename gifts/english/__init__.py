"""Reading English as people type it.

The offline model has no other reader. Beside a real model these rules read the details that its
form leaves out, such as ages and dates, and check the amounts that it reports.
"""
