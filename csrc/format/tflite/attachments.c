/* Finds a model's TFLITE_METADATA, and the zip archive that may end its file. */
#include "format/tflite/attachments.h"

/* A zip archive ends with a record that locates its directory, whose entries locate the files. */
enum {
    END_SIGNATURE = 0x06054b50,
    END_DIRECTORY_SIZE = 12,
    END_DIRECTORY_OFFSET = 16,
    END_COMMENT_LENGTH = 20,
    END_BYTES = 22,

    ENTRY_SIGNATURE = 0x02014b50,
    ENTRY_LENGTHS = 28, /* of the name, the extra field and the comment that follow the entry */
    ENTRY_FILE_OFFSET = 42,
    ENTRY_BYTES = 46,
};

typedef struct archive {
    size_t start, directory, end_record; /* positions in the model file */
    uint32_t first_offset;               /* what the archive itself calls `start` */
} archive;

static uint32_t read_u32(elk_reader *file, size_t position)
{
    return (uint32_t)elk_reader_unsigned(file, position, 4);
}

static bool find_end_record(elk_reader *file, size_t *out_position)
{
    for (size_t comment = 0; comment <= UINT16_MAX && END_BYTES + comment <= file->size;
         comment++) {
        const size_t position = file->size - END_BYTES - comment;
        if (file->data[position] == 'P' && read_u32(file, position) == END_SIGNATURE &&
            elk_reader_unsigned(file, position + END_COMMENT_LENGTH, 2) == comment) {
            *out_position = position;
            return true;
        }
    }
    return false;
}

static size_t next_entry(elk_reader *file, size_t entry)
{
    size_t next = entry + ENTRY_BYTES;
    for (size_t i = 0; i < 3; i++)
        next += (size_t)elk_reader_unsigned(file, entry + ENTRY_LENGTHS + 2 * i, 2);
    return next;
}

/* Offsets count from the start of the model file or of the archive, depending on the tool that
 * appended it. Measuring from the directory is right for both. */
static bool find_archive(elk_reader *file, archive *found)
{
    if (!find_end_record(file, &found->end_record)) return false;
    const uint32_t directory_size = read_u32(file, found->end_record + END_DIRECTORY_SIZE);
    const uint32_t directory_offset = read_u32(file, found->end_record + END_DIRECTORY_OFFSET);
    if (directory_size == 0 || directory_size > found->end_record) return false;
    found->directory = found->end_record - directory_size;

    found->first_offset = directory_offset;
    size_t entry = found->directory;
    for (; entry < found->end_record; entry = next_entry(file, entry)) {
        if (read_u32(file, entry) != ENTRY_SIGNATURE) return false;
        const uint32_t offset = read_u32(file, entry + ENTRY_FILE_OFFSET);
        if (offset < found->first_offset) found->first_offset = offset;
    }
    const size_t files_size = directory_offset - found->first_offset;
    if (entry != found->end_record || files_size > found->directory) return false;
    found->start = found->directory - files_size;
    return true;
}

/* Makes the offset at `position` count from the start of `copy`. */
static void rebase(elk_reader *file, const archive *found, size_t position, uint8_t *copy)
{
    const uint32_t offset = read_u32(file, position) - found->first_offset;
    for (size_t i = 0; i < 4; i++) copy[position - found->start + i] = (uint8_t)(offset >> 8 * i);
}

static elk_status attach_archive(elk_description *description, elk_bytes bytes)
{
    elk_reader file = {.data = bytes.data, .size = bytes.size};
    archive found;
    if (!find_archive(&file, &found)) return ELK_OK;
    const size_t size = file.size - found.start;
    if (size > ELK_MAX_ATTACHMENT_BYTES) return ELK_OK;

    uint8_t *copy = elk_region_allocate(&description->memory, size, 1);
    if (!copy) return elk_out_of_memory();
    memcpy(copy, file.data + found.start, size);
    for (size_t entry = found.directory; entry < found.end_record; entry = next_entry(&file, entry))
        rebase(&file, &found, entry + ENTRY_FILE_OFFSET, copy);
    rebase(&file, &found, found.end_record + END_DIRECTORY_OFFSET, copy);
    description->summary.attachment = copy;
    description->summary.attachment_size = size;
    return ELK_OK;
}

static elk_status attach_metadata(elk_description *description, elk_bytes bytes)
{
    if (bytes.size == 0 || bytes.size > ELK_MAX_METADATA_BYTES) return ELK_OK;
    uint8_t *copy = elk_region_allocate(&description->memory, bytes.size, 1);
    if (!copy) return elk_out_of_memory();
    description->summary.metadata = memcpy(copy, bytes.data, bytes.size);
    description->summary.metadata_size = bytes.size;
    return ELK_OK;
}

elk_status elk_description_attach(elk_description *description, const elk_model *model)
{
    ELK_TRY(attach_archive(description, model->file));
    for (size_t i = 0; i < model->metadata_count; i++)
        if (strcmp(model->metadata[i].name, "TFLITE_METADATA") == 0)
            return attach_metadata(description, model->metadata[i].bytes);
    return ELK_OK;
}
