/* account.h - who this process runs as, without the name service, which a static program lacks. */
#ifndef COX_ACCOUNT_H
#define COX_ACCOUNT_H

/* The name in /etc/passwd, or else the number. It is looked up once, by any thread. */
const char *cox_account_name(void);
const char *cox_account_home(void); /* the directory there, whatever $HOME says; or NULL */

#endif
