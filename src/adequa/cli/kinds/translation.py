"""Terminal output of a translation study's results."""

from adequa.cli.output import print_findings, print_line, show_table, show_warnings
from adequa.reports.translation import audit_summary
from adequa.reports.translation.consensus import build_corpus_table
from adequa.reports.translation.report import SIMULATED, TranslationResults

MAX_ROWS = 10


def print_results(results: TranslationResults) -> None:
    show_warnings([SIMULATED] * results.study.simulated + results.warnings)
    print_findings(results.findings)
    print_line()
    if results.consensus and results.audit:
        show_table(build_corpus_table(results.consensus, MAX_ROWS))
        print_line()
        print_findings(audit_summary.summarize_audit(results.audit))
        print_line()
        show_table(audit_summary.build_translators_table(results.audit, 2 * MAX_ROWS))
        if (flags := audit_summary.build_flags_table(results.audit, MAX_ROWS)).rows:
            print_line()
            show_table(flags)
        print_line(results.signature, "dim")
