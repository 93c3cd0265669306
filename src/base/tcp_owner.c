/* SO_PEERCRED says nothing of TCP, so the far socket is looked up by its two addresses. */
#include "base/tcp_owner.h"

#include "base/fs.h"
#include "base/mem.h"
#include "base/text.h"

#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { LOOPBACK_INDEX = 1 };

struct far_end {
    struct sockaddr_in own, peer; /* as it sees them */
    uid_t owner;
    bool is_open; /* a closed one is shown as root's */
};

/* For want of a connection, the kernel answers with a listener on that port. */
static bool ask_kernel(uint8_t family, struct inet_diag_sockid id, struct inet_diag_msg *found)
{
    id.idiag_cookie[0] = id.idiag_cookie[1] = INET_DIAG_NOCOOKIE;
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } question = {
        {.nlmsg_len = sizeof(question),
         .nlmsg_type = SOCK_DIAG_BY_FAMILY,
         .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = family, .sdiag_protocol = IPPROTO_TCP, .idiag_states = ~0U, .id = id}};
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } answer = {0};
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    if (fd < 0)
        return false;
    bool answered = send(fd, &question, sizeof(question), 0) == sizeof(question) &&
                    recv(fd, &answer, sizeof(answer), MSG_DONTWAIT) == sizeof(answer) &&
                    answer.header.nlmsg_type == SOCK_DIAG_BY_FAMILY;
    close(fd);
    *found = answer.body;
    return answered && found->id.idiag_dport == id.idiag_dport;
}

static bool ask_netlink(struct far_end *end)
{
    struct inet_diag_sockid id = {.idiag_sport = end->own.sin_port,
                                  .idiag_dport = end->peer.sin_port,
                                  .idiag_src = {end->own.sin_addr.s_addr},
                                  .idiag_dst = {end->peer.sin_addr.s_addr}};
    struct inet_diag_msg found;
    if (!ask_kernel(AF_INET, id, &found))
        return false;
    end->owner = found.idiag_uid;
    end->is_open = found.idiag_inode != 0;
    return true;
}

bool cox_tcp_find_listener(const struct sockaddr *address, struct cox_tcp_listener *listener)
{
    const struct sockaddr_in *four = (const struct sockaddr_in *)address;
    const struct sockaddr_in6 *six = (const struct sockaddr_in6 *)address;
    struct inet_diag_sockid id = {.idiag_sport = four->sin_port, .idiag_if = LOOPBACK_INDEX};
    if (address->sa_family == AF_INET)
        id.idiag_src[0] = four->sin_addr.s_addr;
    else
        memcpy(id.idiag_src, &six->sin6_addr, sizeof(six->sin6_addr));
    struct inet_diag_msg found;
    if (!ask_kernel((uint8_t)address->sa_family, id, &found))
        return false;
    *listener = (struct cox_tcp_listener){found.idiag_uid, found.idiag_inode};
    return true;
}

/* `prefix` stands before each address in that table. */
static bool search_table(const char *path, const char *prefix, struct far_end *end)
{
    enum { OWNER_FIELD = 4, INODE_FIELD = 6 }; /* counted from after the addresses */
    FILE *table = fopen(path, "re");
    if (!table)
        return false;
    char *wanted = cox_strdupf(": %s%08X:%04X %s%08X:%04X ", prefix, end->own.sin_addr.s_addr,
                               ntohs(end->own.sin_port), prefix, end->peer.sin_addr.s_addr,
                               ntohs(end->peer.sin_port));
    char line[512];
    char *rest = NULL;
    while (!rest && fgets(line, sizeof(line), table))
        rest = strstr(line, wanted);
    bool found = rest;
    rest = found ? rest + strlen(wanted) : NULL;
    char *field = NULL;
    for (int i = 0; found && i <= INODE_FIELD && (field = strtok_r(rest, " ", &rest)); i++) {
        if (i == OWNER_FIELD)
            end->owner = (uid_t)strtoul(field, NULL, 10);
        end->is_open = i == INODE_FIELD && !cox_streq(field, "0");
    }
    free(wanted);
    fclose(table);
    return found;
}

/* Java's clients reach an IPv4 address from an IPv6 socket. */
static void search_proc(struct far_end *end)
{
    char mapped[32];
    snprintf(mapped, sizeof(mapped), "%016X%08X", 0U, htonl(0xffff));
    if (!search_table("/proc/self/net/tcp", "", end))
        search_table("/proc/self/net/tcp6", mapped, end);
}

/* In a user namespace, all users that it does not map are shown as one. */
static bool is_ambiguous(uid_t owner)
{
    char *overflow = cox_file_first_line("/proc/sys/kernel/overflowuid");
    char *map = overflow && owner == strtoul(overflow, NULL, 10)
                    ? cox_file_first_line("/proc/self/uid_map")
                    : NULL;
    bool ambiguous = map && !cox_ends_with(map, " 4294967295");
    free(map);
    free(overflow);
    return ambiguous;
}

static int find_owner(int fd, bool may_ask, uid_t *owner, struct cox_error *err)
{
    struct far_end end = {0};
    if (getpeername(fd, (struct sockaddr *)&end.own, &(socklen_t){sizeof(end.own)}) == 0 &&
        getsockname(fd, (struct sockaddr *)&end.peer, &(socklen_t){sizeof(end.peer)}) == 0 &&
        !(may_ask && ask_netlink(&end)))
        search_proc(&end);
    if (!end.is_open && !end.owner)
        return cox_fail(err, ENOTCONN, "it hung up before its user could be known");
    if (is_ambiguous(end.owner))
        return cox_fail(err, EPERM, "its user is not known in this user namespace");
    *owner = end.owner;
    return 0;
}

int cox_tcp_peer_owner(int fd, uid_t *owner, struct cox_error *err)
{
    return find_owner(fd, true, owner, err);
}

int cox_tcp_peer_owner_in_proc(int fd, uid_t *owner, struct cox_error *err)
{
    return find_owner(fd, false, owner, err);
}
