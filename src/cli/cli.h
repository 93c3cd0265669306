/* cli.h - the commands that users type. */
#ifndef COX_CLI_H
#define COX_CLI_H

/* Run the command in `argv`, which may also name us as srun, mpirun and so on. */
int cox_cli_main(int argc, char **argv);

#endif
