// Fields for the options of a job, shared by the forms that submit and retry one.

import type { Options } from "../lib/submission";
import { Checkbox, Field } from "../ui/controls";

const FIELDS = {
  job_name: ["Name", "The program’s name by default"],
  ntasks: ["Ranks", "MPI processes"],
  cpus_per_task: ["CPUs for each rank", "For threads"],
  mem: ["Memory", "Such as 500M or 4G"],
  gpus: ["GPUs", ""],
  time: ["Time limit", "Such as 90s, 2h or 3d"],
  retries: ["Retries", "After a failure"],
  max_failures: ["Stop after failures", "No limit by default"],
  output: ["Output file", "Such as out/%a.log"],
  partition: ["Pool", "This machine by default"],
  nodes: ["Number of hosts", "Such as 4, or 2-8"],
  ntasks_per_node: ["Ranks on each host", ""],
  nodelist: ["Only these hosts", "Such as lab[01-04]"],
  exclude: ["Not these hosts", ""],
  constraint: ["With these labels", "Such as switch=s1"],
  dependency: ["Dependency", "Such as afterok:7"],
  replay: ["Replay", "Steer it exactly as that job was steered"],
} as const;

const FLAGS = {
  hold: ["Hold", "Wait until it is released"],
  oversubscribe: ["Oversubscribe", "Allow more ranks than CPUs"],
  unbuffered: ["Unbuffered", "Show output as soon as it is written"],
  scratch: ["Scratch directory", "Run in a new, empty directory"],
  trace: ["Trace", "Record MPI calls and messages for the timeline"],
  paused: ["Paused", "Hold a libcox program until Start is pressed"],
} as const;

interface Props<Name> {
  names: Name[];
  options: Options;
  onChange: (options: Options) => void;
}

type FieldName = keyof typeof FIELDS;
type FieldsProps = Props<FieldName> & { placeholders?: Partial<Record<FieldName, string>> };

export function OptionFields({ names, options, onChange, placeholders }: FieldsProps) {
  return (
    <>
      {names.map((name) => (
        <Field
          key={name}
          label={FIELDS[name][0]}
          help={FIELDS[name][1]}
          placeholder={placeholders?.[name]}
          value={String(options[name] ?? "")}
          onChange={(value) => onChange({ ...options, [name]: value })}
        />
      ))}
    </>
  );
}

export function OptionFlags({ names, options, onChange }: Props<keyof typeof FLAGS>) {
  return (
    <>
      {names.map((name) => (
        <Checkbox
          key={name}
          label={FLAGS[name][0]}
          help={FLAGS[name][1]}
          value={options[name] === true}
          onChange={(value) => onChange({ ...options, [name]: value })}
        />
      ))}
    </>
  );
}
