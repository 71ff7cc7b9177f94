<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="iodyno" tests="{{ cases.len() }}" failures="{{ failures }}" errors="{{ errors }}">
<testsuite name="{{ name }}" tests="{{ cases.len() }}" failures="{{ failures }}" errors="{{ errors }}" skipped="{{ skipped }}" time="0">
{%- for (name, case) in cases %}
<testcase classname="{{ case.owner }}" name="{{ name }}" time="0">
{%- match case.verdict %}
{%- when Some(Verdict::Pass) %}
{%- when Some(Verdict::Fail) %}
<failure type="fail" message="{{ case.words }}">{{ case.words }}</failure>
{%- when Some(Verdict::NotJudged) %}
<error type="not_judged" message="{{ case.words }}">{{ case.words }}</error>
{%- when None %}
<skipped message="No limits were set, so there is no pass or fail."/>
{%- endmatch %}
<system-out>{{ case.words }}</system-out>
</testcase>
{%- endfor %}
<system-out>
{%- for line in notes %}
{{ line }}
{%- endfor %}
</system-out>
</testsuite>
<!-- {{ crate::target::seal::BLANK }} -->
</testsuites>
