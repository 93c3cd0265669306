<?xml version="1.0" encoding="UTF-8"?>
<cluster name="lab" time="2026-03-02T00:00:00Z">
  <node name="n1" rack="r&amp;1">
    <pbs-task job="7">user1</pbs-task>
    <processor><mem.freemem unit="KiB">512</processor>
    <processor><mem.freemem>256</mem.freemem></processor>
  </node>
  <node name="n2"><pbs-task>nobody</pbs-task></node>
</cluster>
<?xml version="1.0" encoding="UTF-8"?>
<cluster name="lab" time="1772409610">
  <node name="n1">
    <pbs-task job="7">user1</pbs-task> <!-- <still> -->
    <processor><mem.freemem value="128"/></processor>
    <processor><mem.freemem/></processor>
    <boot_event time="1772409605"><![CDATA[<é>]]></boot_event>
  </node>
</cluster>
<snapshot time="1772409620">
  <cluster name="lab">
    <node name="n2"><pbs-task>nobody</pbs-task></node>
  </cluster>
</snapshot>
<snapshot time="1772409630"><cluster name="lab"><node name="n2"/></cluster></snapshot>
