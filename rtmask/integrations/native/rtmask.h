/* rtmask: turns down everything that is not the voice. Link with -lrtmask. MIT licence.
 *
 * A stream serves one thread at a time; different streams may run at once. Only rtmask_create and
 * rtmask_destroy allocate. The other functions neither lock nor wait, and suit an audio callback. */
#ifndef RTMASK_H
#define RTMASK_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rtmask_stream rtmask_stream;

/* The rate is 8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000, 64000, 88200, 96000, 176400 or
 * 192000 Hz, and there are 1 to 8 channels. Otherwise, or with no memory left, it sets errno and gives NULL. */
rtmask_stream *rtmask_create(int rate, int channels);

/* Mask any number of samples per channel, interleaved, at full scale 1. As many come out, rtmask_delay samples
 * late. `in` and `out` are the same buffer, or do not overlap. NaN and infinity count as zero. */
void rtmask_process(rtmask_stream *stream, const float *in, float *out, size_t samples);

/* The most that anything is turned down; it glides to a new value. A negative one or NaN is the default. */
void rtmask_set_attenuation(rtmask_stream *stream, float decibels);

/* Unless 0, glide to the input itself. The delay stays, and the estimator keeps listening. */
void rtmask_set_bypass(rtmask_stream *stream, int bypass);

/* How many samples per channel late the output is. */
int rtmask_delay(const rtmask_stream *stream);

/* That someone speaks in the newest frame. Decide at 0.5. */
float rtmask_speech_probability(const rtmask_stream *stream);

/* It also takes NULL. */
void rtmask_destroy(rtmask_stream *stream);

#ifdef __cplusplus
}
#endif

#endif
