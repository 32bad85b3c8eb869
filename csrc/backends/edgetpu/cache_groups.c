/* Choosing the cache group of a package that is being loaded. */
#include "backends/edgetpu/cache_groups.h"

void elk_cache_groups_init(elk_cache_groups *groups)
{
    *groups = (elk_cache_groups){.members = ELK_EMPTY_LIST(groups->members)};
    elk_mutex_init(&groups->lock);
}

void elk_cache_groups_destroy(elk_cache_groups *groups)
{
    elk_mutex_destroy(&groups->lock);
}

static elk_cache_member *member_at(elk_link *link)
{
    return ELK_CONTAINER(link, elk_cache_member, link);
}

/* 0 if its two executables disagree, which no compiler is known to write. */
static uint64_t token_of(const elk_dwn1 *package)
{
    const uint64_t token = package->main->cache_token;
    return !package->caching || package->caching->cache_token == token ? token : 0;
}

/* Members of one group lie together in the list, and within that, those of one content. So each
 * search looks once at each content, however many times it has been loaded. */

static elk_cache_member *find_copy(elk_cache_groups *groups, const elk_cache_member *member)
    ELK_REQUIRES(groups->lock)
{
    uint64_t compared = 0;
    ELK_FOR_EACH (link, &groups->members) {
        elk_cache_member *other = member_at(link);
        if (other->content != compared && elk_dwn1_equal(other->package, member->package))
            return other;
        compared = other->content;
    }
    return NULL;
}

/* The first member of a group that has room for `member`, or NULL. */
static elk_cache_member *find_group(elk_cache_groups *groups, const elk_cache_member *member)
    ELK_REQUIRES(groups->lock)
{
    for (elk_link *link = groups->members.next; link != &groups->members;) {
        elk_cache_member *first = member_at(link);
        bool fits = token_of(first->package) == token_of(member->package);
        for (uint64_t compared = 0;
             link != &groups->members && member_at(link)->group == first->group;
             link = link->next) {
            const elk_cache_member *other = member_at(link);
            if (fits && other->content != compared)
                fits = !elk_footprints_collide(&other->footprint, &member->footprint);
            compared = other->content;
        }
        if (fits) return first;
    }
    return NULL;
}

void elk_cache_groups_join(elk_cache_groups *groups, elk_cache_member *member,
                           const elk_dwn1 *package)
{
    *member = (elk_cache_member){.package = package};
    if (token_of(package) == 0) return;
    elk_footprint_read(package, &member->footprint);

    elk_mutex_lock(&groups->lock);
    elk_cache_member *copy = find_copy(groups, member);
    elk_cache_member *neighbour = copy ? copy : find_group(groups, member);
    member->content = copy ? copy->content : ++groups->last_number;
    member->group = neighbour ? neighbour->group : member->content;
    elk_list_insert_before(neighbour ? &neighbour->link : &groups->members, &member->link);
    elk_mutex_unlock(&groups->lock);
}

void elk_cache_groups_leave(elk_cache_groups *groups, elk_cache_member *member)
{
    if (member->group == 0) return;
    elk_mutex_lock(&groups->lock);
    elk_list_remove(&member->link);
    elk_mutex_unlock(&groups->lock);
}
