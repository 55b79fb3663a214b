{#- Readers want a time, and a report has none. -#}
{%- macro totals(of) -%}
tests="{{ of.tests }}" failures="{{ of.failures }}" errors="{{ of.errors }}" time="0"
{%- endmacro -%}

<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="microrig" {{ totals(all) }}>
{%- for suite in suites %}
  <testsuite name="{{ suite.name }}" {{ totals(suite.totals) }} skipped="0">
  {%- for test in suite.tests %}
    <testcase classname="{{ suite.name }}" name="{{ test.name }}" time="0">
    {%- if let Some(tag) = test.problem() %}
      <{{ tag }} type="{{ test.kind }}" message="{{ test.message }}">{{ test.evidence }}</{{ tag }}>
    {%- endif %}
    {%- if !test.output.is_empty() %}
      <system-out>{{ test.output }}</system-out>
    {%- endif %}
    </testcase>
  {%- endfor %}
  </testsuite>
{%- endfor %}
</testsuites>
