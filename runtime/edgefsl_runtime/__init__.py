"""Everything that runs on the device. Never imports torch.

Vocabulary:
    object, class: something that has been taught. A class may also be a base class, which the model was trained on.
    view, shot: one stored picture of an object with its embeddings; the same before it is embedded, or when counted.
    recipe: the numbered layout of a view's embeddings. Views of an older one are embedded again from their pictures.
    negative, decoy: a picture that was taught as what an object is not; one that is made from a view.
    head: all that turns an embedding into a name.
    backend, embedder: what runs a graph on a device; a model on a backend.
    finder, detection, track: what locates objects; one box from it; one object's boxes through time.
    presentation: one object's stay before a camera.
    lane: a source's position among those given.
    ledger: a device's numbered record of which views belong to which name, for sharing.

Threads, whose names start with `edgefsl-`:
    capture: one for each source, with its decoder, motion gate and tracker. It hands frames over through `Feed`.
    service, or else the caller's: the frame loop, with each source's running scores, events and counts.
    search: a slow finder's search of one frame, whose detections go to the capture thread.
    large, join: a cascade's large network, on doubtful pictures and on stored views.
    refit: fits a head after the gallery has changed. It is swapped in whole between two batches.
    cpu, gpu, work: a core's share of a batch; CUDA graphs for other threads; decoding photos.
    enroll, session, teach: one enrolment session; its end in the server; its end in the window.
    http: every request and viewer. Slow work goes to its pool.
    unknowns: the list of things that had no name.
    sharing, and paho's own: the ledger as the broker has it; the socket.

A gallery has one connection under one lock, and a backend may be called from any thread.
"""
