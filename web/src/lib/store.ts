type Listener<T> = (value: T) => void;

/** Tells whoever listens. */
export class Emitter<T> {
  private listeners = new Set<Listener<T>>();

  /** Returns the function that stops listening. */
  listen(listener: Listener<T>): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  emit(value: T): void {
    for (const listener of [...this.listeners]) listener(value);
  }
}

/** A value that tells of its changes. */
export class Store<T> extends Emitter<T> {
  constructor(public value: T) {
    super();
  }

  set(value: T): void {
    if (value === this.value) return;
    this.value = value;
    this.emit(value);
  }
}
