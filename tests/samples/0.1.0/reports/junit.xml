<?xml version='1.0' encoding='utf-8'?>
<testsuites name="truewheel" time="1.975" tests="1" failures="0" errors="0" skipped="0">
  <testsuite name="cp312-x86_64-release" time="1.517" tests="1" failures="0" errors="0" skipped="0">
    <properties>
      <property name="version" value="1" />
    </properties>
    <testcase classname="cp312-x86_64-release" name="wheel" time="1.517" />
  </testsuite>
</testsuites>